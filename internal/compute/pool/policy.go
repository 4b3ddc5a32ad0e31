package pool

import (
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
)

// This file decides; it does no I/O, takes no lock and reads no clock.

const (
	// Waits shorter than these are not worth a process, however quickly a warm
	// runtime loads or a new one starts. They are also well above the pauses
	// that a loaded machine's scheduler causes.
	leastLoadCost  = 10 * time.Millisecond
	leastStartCost = 100 * time.Millisecond

	// An instance that uses busyShare of a core is bound by it, and another
	// will help if spareCores are idle.
	busyShare  = 0.7
	spareCores = 0.4

	// deploymentSlots stands for "no limit", which is what an instance of
	// Fission's newdeploy and container executors has.
	deploymentSlots = 1000
)

// settings are a function's scaling settings as they apply to one version.
type settings struct {
	least, most int // instances
	retain      int
	slots       int // for each instance
	idle        time.Duration
	loadTimeout time.Duration
	serving     bool
}

func settingsOf(fn *v1.Function, version *v1.FunctionVersion) settings {
	execution := &fn.Spec.InvokeStrategy.ExecutionStrategy
	s := settings{
		most:        fn.Spec.Concurrency,
		slots:       fn.Spec.RequestsPerPod,
		idle:        seconds(*fn.Spec.IdleTimeout),
		loadTimeout: seconds(execution.SpecializationTimeout),
		serving:     fn.Status.Version == version.Name,
	}
	if execution.MaxScale > 0 {
		s.most = min(s.most, execution.MaxScale)
	}
	if s.serving {
		if s.least = execution.MinScale; fn.Spec.ProvisionedConcurrency != nil {
			s.least = max(s.least, fn.Spec.ProvisionedConcurrency.Target)
		}
		s.retain = max(s.least, fn.Spec.RetainPods)
	}
	if version.Spec.Snapshot.OnceOnly {
		s.slots = 1
	} else if s.slots == 1 && execution.ExecutorType != v1.ExecutorPoolManager {
		s.slots = deploymentSlots
	}
	return s
}

// HasOneSlot reports whether a version can never have more than one request at a time.
func HasOneSlot(fn *v1.Function, version *v1.FunctionVersion) bool {
	s := settingsOf(fn, version)
	return s.most == 1 && s.slots == 1
}

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }

// pressure is a version's unmet demand.
type pressure struct {
	// waiting counts the requests for which no slot is lent or on its way.
	waiting int
	// slots counts those that exist or are on their way.
	slots, slotsEach int
	// service is the time of the quickest recent request, not the average. On a
	// saturated machine the average grows with each instance added, and would
	// ask for the next one for ever.
	service time.Duration
	stalled time.Duration
	once    bool
}

// supply is what more instances would cost.
type supply struct {
	warm        int
	load, start time.Duration
}

// instancesToAdd is how many instances would be ready sooner than the requests
// that wait could expect a slot.
func instancesToAdd(p pressure, s supply) int {
	coldCost := max(s.start+s.load, leastStartCost)
	added := 0
	for ; p.waiting > 0; added++ {
		cost := coldCost
		if added < s.warm {
			cost = max(s.load, leastLoadCost)
		}
		// A stall shows that requests are slower than was known. A short one
		// counts only if nothing was known.
		service := p.service
		if service == 0 || p.stalled > coldCost {
			service = max(service, p.stalled)
		}
		if p.slots > 0 && !p.once && service <= cost {
			proven := service == p.service
			if !proven || time.Duration(p.waiting)*service/time.Duration(p.slots) <= cost {
				break
			}
		}
		p.waiting, p.slots = p.waiting-p.slotsEach, p.slots+p.slotsEach
	}
	return added
}

// needsAnotherCore reports whether instances that each use a share of a core
// would get more done with one more beside them.
func needsAnotherCore(shares []float64, freeCores float64) bool {
	total := 0.0
	for _, share := range shares {
		total += share
	}
	return len(shares) > 0 && total >= busyShare*float64(len(shares)) && freeCores >= spareCores
}

// worth is the waiting that an idle instance saves, for the memory that it holds. The
// longer it has been idle, the less likely it is to be needed soon.
func worth(load, idle time.Duration, memory int64) float64 {
	return float64(max(load, leastLoadCost)) / float64(max(idle, 1)) / float64(max(memory, 1))
}

// backoff is the pause after a number of failures in a row.
func backoff(failures int) time.Duration {
	if failures < 1 {
		return 0
	}
	return min(250*time.Millisecond<<min(failures-1, 10), 10*time.Second)
}

// smooth folds a sample into a moving average.
func smooth(average, sample time.Duration) time.Duration {
	if average == 0 {
		return sample
	}
	return (3*average + sample) / 4
}

// A cpuMeter turns readings of CPU time into a share of one core.
type cpuMeter struct {
	at    time.Time
	total time.Duration
	share float64
}

func (m *cpuMeter) add(now time.Time, total time.Duration) {
	if !m.at.IsZero() {
		m.share = float64(total-m.total) / float64(now.Sub(m.at))
	}
	m.at, m.total = now, total
}

// shareAt is the share over the interval that ended at now, or 0 if it was not read then.
func (m *cpuMeter) shareAt(now time.Time) float64 {
	if !m.at.Equal(now) {
		return 0
	}
	return m.share
}
