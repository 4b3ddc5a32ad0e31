package listener

// MaxHeadMemory is exported for tests.
const MaxHeadMemory = maxHeadMemory

// Usage returns how many connections the limiter counts, and how many bytes it has reserved for heads.
func (l *Limiter) Usage() (conns, headMemory int64) { return l.openConns.Load(), l.headMemory.Load() }
