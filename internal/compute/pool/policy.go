package pool

import (
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/retry"
)

// This file holds the calculations behind scaling decisions. They do no I/O, take no lock and read no clock.

const (
	// These are the lowest costs that scaling assumes for loading a warm runtime, and for starting and loading a new runtime.
	// Saving a shorter wait is not worth another process, however quickly that process would be ready.
	// Both are also well above the pauses that the scheduler of a busy machine causes.
	minLoadCost  = 10 * time.Millisecond
	minStartCost = 100 * time.Millisecond

	// minSlowLoadTime is the load time from which a version's last instance is kept beyond its idle timeout.
	// A function with no dependencies loads in a few milliseconds, which is not worth any memory to save.
	minSlowLoadTime = 20 * time.Millisecond
	// A last instance that cannot be suspended keeps running after its idle timeout, for its load time multiplied by keepPerLoadTime.
	keepPerLoadTime = 1000

	// cpuBoundShare is the share of one core at which an instance counts as CPU-bound.
	cpuBoundShare = 0.7
	// minFreeCores is how many cores must be idle for one more instance to help a CPU-bound version.
	minFreeCores = 0.4

	// deploymentSlots is the default number of slots per instance for Fission's newdeploy and container executors.
	// Fission does not limit the concurrent requests of such an instance, and this number stands for no limit.
	deploymentSlots = 1000
)

// failureBackoff gives the pause before the next start, after starts or loads have failed or instances have crashed.
var failureBackoff = retry.Backoff{First: 250 * time.Millisecond, Max: 10 * time.Second}

// settings are a function's scaling settings as they apply to one version.
type settings struct {
	// minInstances is how many instances are started even without requests. It is zero unless the version is serving.
	minInstances int
	maxInstances int
	// retainedInstances is how many instances are exempt from idleTimeout. It is zero unless the version is serving.
	retainedInstances int
	slotsPerInstance  int
	idleTimeout       time.Duration
	// maxExtraIdleTime is the longest time for which the last instance may be kept after its idle timeout.
	maxExtraIdleTime time.Duration
	loadTimeout      time.Duration
	// isServing is set if the function's status names this version as the version that serves.
	isServing bool
}

// settingsOf returns the settings of a version. live is the spec that holds the scaling settings, which is normally the spec of fn.
func settingsOf(fn *v1.Function, live *v1.FunctionSpec, version *v1.FunctionVersion) settings {
	execution := &live.InvokeStrategy.ExecutionStrategy
	s := settings{
		maxInstances:     live.Concurrency,
		slotsPerInstance: live.RequestsPerPod,
		idleTimeout:      seconds(*live.IdleTimeout),
		loadTimeout:      seconds(execution.SpecializationTimeout),
		isServing:        fn.Status.Version == version.Name,
	}
	if live.Suspend != nil {
		s.maxExtraIdleTime = live.Suspend.Duration
	}
	if execution.MaxScale > 0 {
		s.maxInstances = min(s.maxInstances, execution.MaxScale)
	}
	if s.isServing {
		s.minInstances = execution.MinScale
		if provisioned := live.ProvisionedConcurrency; provisioned != nil {
			s.minInstances = max(s.minInstances, provisioned.Target)
		}
		s.retainedInstances = max(s.minInstances, live.RetainPods)
	}
	if version.Spec.Snapshot.OnceOnly {
		s.slotsPerInstance = 1
	} else if s.slotsPerInstance == 1 && execution.ExecutorType != v1.ExecutorPoolManager {
		s.slotsPerInstance = deploymentSlots
	}
	return s
}

// HasOneSlot reports whether a version can never serve more than one request at a time.
func HasOneSlot(fn *v1.Function, version *v1.FunctionVersion) bool {
	s := settingsOf(fn, &fn.Spec, version)
	return s.maxInstances == 1 && s.slotsPerInstance == 1
}

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }

// pressure describes a version's unmet demand.
type pressure struct {
	// waiting counts the requests that have no slot, and that will get no slot from an instance that is starting or loading.
	waiting int
	// slots counts the slots of the instances that are ready, starting or loading.
	slots            int
	slotsPerInstance int
	// serviceTime is the duration of the quickest recent request, or 0 if that duration is unknown. The average would be wrong here:
	// on a saturated machine the average grows with each added instance, so the pool would keep adding instances.
	serviceTime time.Duration
	// stallTime is how long requests have waited since any request last finished.
	stallTime time.Duration
	// isOnceOnly is set if each instance serves only one request, so that a slot never becomes free again.
	isOnceOnly bool
}

// supply describes how quickly a version could get more instances.
type supply struct {
	// warmRuntimes counts the warm runtimes that could load the version now.
	warmRuntimes int
	// These are the average times to load the version, and to start a runtime. Each is 0 while it is unknown.
	loadTime  time.Duration
	startTime time.Duration
}

// instancesToAdd returns how many instances are worth adding. An instance is worth adding
// if it would be ready before the waiting requests could expect to get a slot on the existing instances.
func instancesToAdd(p pressure, s supply) int {
	warmCost := max(s.loadTime, minLoadCost)
	coldCost := max(s.startTime+s.loadTime, minStartCost)
	added := 0
	for p.waiting > 0 {
		cost := coldCost
		if added < s.warmRuntimes {
			cost = warmCost
		}
		if p.isWaitingQuicker(cost, coldCost) {
			break
		}
		added++
		p.waiting -= p.slotsPerInstance
		p.slots += p.slotsPerInstance
	}
	return added
}

// isWaitingQuicker reports whether the waiting requests can expect a slot within cost, which is the time to add the next instance.
// coldCost is the time to add an instance without a warm runtime.
func (p pressure) isWaitingQuicker(cost, coldCost time.Duration) bool {
	if p.slots <= 0 || p.isOnceOnly {
		return false
	}
	// A stall shows that requests now take longer than the measured service time.
	// A stall that is shorter than a cold start is ignored, unless no service time has been measured.
	isStallSignificant := p.serviceTime == 0 || p.stallTime > coldCost
	if isStallSignificant && p.stallTime > p.serviceTime {
		// The stall is not a measured service time, so it is not multiplied by the length of the queue.
		return p.stallTime <= cost
	}
	expectedWait := time.Duration(p.waiting) * p.serviceTime / time.Duration(p.slots)
	return p.serviceTime <= cost && expectedWait <= cost
}

// needsAnotherCore reports whether one more instance would raise a version's throughput, because the version's instances
// are CPU-bound on average and the machine has CPU to spare. cpuShares holds each instance's share of one core.
func needsAnotherCore(cpuShares []float64, freeCores float64) bool {
	total := 0.0
	for _, share := range cpuShares {
		total += share
	}
	isCPUBound := len(cpuShares) > 0 && total >= cpuBoundShare*float64(len(cpuShares))
	return isCPUBound && freeCores >= minFreeCores
}

// extraIdleTime returns how long a last instance that cannot be suspended is kept after its idle timeout.
func extraIdleTime(loadTime, maxExtraIdleTime time.Duration) time.Duration {
	return min(keepPerLoadTime*loadTime, maxExtraIdleTime)
}

// keepValue scores how useful an idle instance is to keep. The score is the load time that the instance saves, per byte of its memory.
// The score falls with idle time, because an instance that has been idle for long is less likely to be needed soon.
func keepValue(loadTime, idleTime time.Duration, memory int64) float64 {
	return float64(max(loadTime, minLoadCost)) / float64(max(idleTime, 1)) / float64(max(memory, 1))
}

// updateAverage returns an exponential moving average after one more sample. An average of 0 means that there was no sample before.
func updateAverage(average, sample time.Duration) time.Duration {
	if average == 0 {
		return sample
	}
	return (3*average + sample) / 4
}

// A cpuMeter converts successive readings of a runtime's CPU time into the share of one core that the runtime uses.
type cpuMeter struct {
	readAt  time.Time
	cpuTime time.Duration
	share   float64
}

// record adds a reading of the total CPU time that the runtime has used.
func (m *cpuMeter) record(now time.Time, cpuTime time.Duration) {
	if !m.readAt.IsZero() {
		m.share = float64(cpuTime-m.cpuTime) / float64(now.Sub(m.readAt))
	}
	m.readAt = now
	m.cpuTime = cpuTime
}

// shareAt returns the share of one core that was used between the last two readings. It returns 0 unless the last reading was taken at now.
func (m *cpuMeter) shareAt(now time.Time) float64 {
	if !m.readAt.Equal(now) {
		return 0
	}
	return m.share
}
