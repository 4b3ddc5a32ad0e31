package spool

import "sync"

// A Disk is the disk space that all spools share. Each spool has an owner, such as a function.
// An owner's spools may use half of the space that the other owners leave, so that no owner can take all of the space.
type Disk struct {
	// Dir is the directory for the spools' temporary files.
	Dir string
	// Size limits the size of all the files together, in bytes.
	Size int64

	mu          sync.Mutex
	used        int64
	usedByOwner map[string]int64
}

// NewSpool returns an empty spool whose file counts against an owner's share of the disk. The spool must be released.
func (d *Disk) NewSpool(owner string) *Spool {
	return &Spool{
		disk:    d,
		owner:   owner,
		filled:  make(chan struct{}, 1),
		drained: make(chan struct{}, 1),
	}
}

// reserve adds bytes to an owner's use of the disk. It reports false, and adds nothing, if the owner would exceed its share.
func (d *Disk) reserve(owner string, bytes int64) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	leftByOthers := d.Size - d.used + d.usedByOwner[owner]
	if bytes > 0 && d.usedByOwner[owner]+bytes > leftByOthers/2 {
		return false
	}
	d.addLocked(owner, bytes)
	return true
}

// release gives back bytes that an owner has reserved.
func (d *Disk) release(owner string, bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.addLocked(owner, -bytes)
}

func (d *Disk) addLocked(owner string, bytes int64) {
	if d.usedByOwner == nil {
		d.usedByOwner = map[string]int64{}
	}
	d.used += bytes
	d.usedByOwner[owner] += bytes
	if d.usedByOwner[owner] == 0 {
		delete(d.usedByOwner, owner)
	}
}
