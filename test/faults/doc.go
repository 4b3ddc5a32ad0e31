// Package faults tests how Stoke copes with crashing functions, kills, overload, a full disk and damaged data.
// It also has the soak test, and checks that data which earlier versions stored still opens.
package faults
