package nomad

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Storage is the array behind a CSI plugin. Its methods are the plugin's calls
// and fail with gRPC status errors. Disks go by their external IDs.
type Storage struct {
	mu      sync.Mutex
	disks   map[string]*Disk
	changed chan struct{}
}

// Behaviour is how the storage treats one disk. The zero value is instant and careful.
type Behaviour struct {
	// Unmount and Detach are how long those calls take.
	Unmount, Detach time.Duration
	// HoldUnmount and HoldDetach stall those calls for as long as they are set.
	HoldUnmount, HoldDetach bool
	// FailUnmount makes every unmount fail.
	FailUnmount bool
	// Lag makes a detach report success while the disk stays attached, until it is unset.
	Lag bool
	// Unlisted leaves the disk's attachments out of the listing, as many plugins do.
	Unlisted bool
	// NeverRefuse deletes the disk even while it is in use.
	NeverRefuse bool
	// SlowSnapshot keeps snapshots from being ready for as long as it is set.
	SlowSnapshot bool
	// Secret, if set, must be given to a delete as the secret "key".
	Secret string
}

// Disk is what the storage knows of one volume.
type Disk struct {
	Behaviour
	// Deleted is true once the data is gone.
	Deleted bool
	// Attached lists nodes; Mounts maps each mount's path to its node.
	Attached []string
	Mounts   map[string]string
	// Snapshots lists snapshot IDs.
	Snapshots []string
	// Deletes counts delete calls, and DeletesInUse those that came while the disk was attached or mounted.
	Deletes, DeletesInUse int

	lagging []string
}

// InUse reports whether the disk is attached or mounted anywhere.
func (d Disk) InUse() bool { return len(d.Attached)+len(d.Mounts) > 0 }

// NewStorage returns an empty array.
func NewStorage() *Storage {
	return &Storage{disks: map[string]*Disk{}, changed: make(chan struct{})}
}

// Disk returns a copy of a disk. One that never existed reads as deleted.
func (s *Storage) Disk(id string) Disk {
	s.mu.Lock()
	defer s.mu.Unlock()
	d, ok := s.disks[id]
	if !ok {
		return Disk{Deleted: true}
	}
	c := *d
	c.Attached, c.Mounts, c.Snapshots = slices.Clone(d.Attached), maps.Clone(d.Mounts), slices.Clone(d.Snapshots)
	return c
}

// Behave changes how a disk is treated, calls in flight included.
func (s *Storage) Behave(id string, b Behaviour) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if d, ok := s.disks[id]; ok {
		d.Behaviour = b
		if !b.Lag {
			d.Attached = without(d.Attached, d.lagging...)
			d.lagging = nil
		}
	}
	close(s.changed)
	s.changed = make(chan struct{})
}

// Crash drops a node's mounts, as losing its power does. Its attachments stay.
func (s *Storage) Crash(node string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, d := range s.disks {
		maps.DeleteFunc(d.Mounts, func(_, on string) bool { return on == node })
	}
}

// Destroy removes a disk behind Nomad's back, so that the plugin no longer knows it.
func (s *Storage) Destroy(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.disks, id)
}

// ExternalID is the storage's ID for the volume of that name.
func ExternalID(name string) string { return "ext-" + name }

// Create makes a disk for a volume's name and returns its external ID.
func (s *Storage) Create(name string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := ExternalID(name)
	if d, ok := s.disks[id]; !ok || d.Deleted {
		s.disks[id] = &Disk{Mounts: map[string]string{}}
	}
	return id
}

// Delete destroys a disk's data.
func (s *Storage) Delete(id string, secrets map[string]string) error {
	return s.change(id, func(d *Disk) error {
		d.Deletes++
		if d.Secret != "" && secrets["key"] != d.Secret {
			return status.Errorf(codes.InvalidArgument, "wrong key %q", secrets["key"])
		}
		if d.InUse() {
			d.DeletesInUse++
			if !d.NeverRefuse {
				return status.Errorf(codes.Aborted, "volume %s is still mounted", id)
			}
		}
		d.Deleted = true
		return nil
	})
}

// Attach connects a disk to a node.
func (s *Storage) Attach(id, node string) error {
	return s.change(id, func(d *Disk) error {
		if d.Deleted {
			return errNoDisk
		}
		d.Attached, d.lagging = append(without(d.Attached, node), node), without(d.lagging, node)
		return nil
	})
}

// Detach disconnects a disk from a node.
func (s *Storage) Detach(ctx context.Context, id, node string) error {
	if !slices.Contains(s.Disk(id).Attached, node) {
		return nil
	}
	if err := s.stall(ctx, id, func(b Behaviour) (bool, time.Duration) { return b.HoldDetach, b.Detach }); err != nil {
		return err
	}
	return s.change(id, func(d *Disk) error {
		if d.Lag {
			d.lagging = append(d.lagging, node)
		} else {
			d.Attached = without(d.Attached, node)
		}
		return nil
	})
}

// Mount puts a disk at a path on a node.
func (s *Storage) Mount(id, node, path string) error {
	return s.change(id, func(d *Disk) error {
		d.Mounts[path] = node
		return nil
	})
}

// Unmount takes a disk off a path. Cut short, it leaves the mount.
func (s *Storage) Unmount(ctx context.Context, id, path string) error {
	if s.Disk(id).Mounts[path] == "" {
		return nil
	}
	if err := s.stall(ctx, id, func(b Behaviour) (bool, time.Duration) { return b.HoldUnmount, b.Unmount }); err != nil {
		return err
	}
	return s.change(id, func(d *Disk) error {
		if d.FailUnmount {
			return status.Error(codes.Internal, "target is busy")
		}
		delete(d.Mounts, path)
		return nil
	})
}

// stall waits while a call is held, and then for as long as the call takes.
func (s *Storage) stall(ctx context.Context, id string, pace func(Behaviour) (held bool, takes time.Duration)) error {
	for {
		s.mu.Lock()
		changed := s.changed
		s.mu.Unlock()
		held, takes := pace(s.Disk(id).Behaviour)
		if !held {
			return status.FromContextError(pause(ctx, takes)).Err()
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return status.FromContextError(ctx.Err()).Err()
		}
	}
}

// Snapshot takes a snapshot, or finds the one of that name.
func (s *Storage) Snapshot(id, name string) (snapshot string, ready bool, err error) {
	snapshot = "snap-" + name
	err = s.change(id, func(d *Disk) error {
		d.Snapshots, ready = append(without(d.Snapshots, snapshot), snapshot), !d.SlowSnapshot
		return nil
	})
	return snapshot, ready, err
}

// DeleteSnapshot removes a snapshot if it exists.
func (s *Storage) DeleteSnapshot(snapshot string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, d := range s.disks {
		d.Snapshots = without(d.Snapshots, snapshot)
	}
}

// Listed is an entry of the plugin's own listing.
type Listed struct {
	ID    string
	Nodes []string
}

// List returns the disks from the token on, a few at a time so that clients
// must page, and the token of the next page.
func (s *Storage) List(token string) (page []Listed, next string) {
	const pageSize = 8
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(s.disks)) {
		d := s.disks[id]
		if d.Deleted || id < token {
			continue
		}
		if len(page) == pageSize {
			return page, id
		}
		entry := Listed{ID: id}
		if !d.Unlisted {
			entry.Nodes = slices.Clone(d.Attached)
		}
		page = append(page, entry)
	}
	return page, ""
}

var errNoDisk = status.Error(codes.NotFound, "no such volume")

func (s *Storage) change(id string, apply func(*Disk) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	d, ok := s.disks[id]
	if !ok {
		return errNoDisk
	}
	return apply(d)
}

func without(list []string, gone ...string) []string {
	return slices.DeleteFunc(list, func(s string) bool { return slices.Contains(gone, s) })
}
