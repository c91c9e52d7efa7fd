// Package sm is the component for a heap that processes on one machine share.
//
// Any peer may be killed at any instruction: the others go on, and take back
// what it held. Buffers pass between peers through the queues of package
// mpool/queue, or as handles, and package mpool/store keeps them under names.
// The peers of a segment trust each other with its contents.
//
// Importing the package registers the component "sm". It runs on Linux.
package sm

import (
	"io/fs"
	"os/exec"
	"time"

	"github.com/mcapool/mcapool/config/param"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
)

// Backing is what holds a segment's pages.
type Backing string

const (
	// File is a pair of files in Options.Dir, which peers open by name.
	File Backing = "file"
	// Memfd has no name and leaves nothing behind. Peers join through [Export].
	Memfd Backing = "memfd"
)

// Never is the TransitTTL of transfers that not even a full pool takes back.
const Never = param.Never

// Options configure a pool. The zero value opens the program's default segment.
type Options struct {
	// Name identifies the segment to its peers. The default is made of the user and, under
	// mpirun, mpiexec or Slurm, the job. Outside a job and without Persist, it is
	// made of the user and the executable, so two programs need a Name to meet.
	Name string

	// Size is the bytes of data, rounded up to 64 KiB. 0 takes the size of the
	// segment that exists, and creates one of 32 MiB.
	Size int

	// MaxSize is what [Resize] can raise the size to. It is fixed when the segment is created. The
	// default is 16 times the size, or on huge pages, under ulimit -v or -f and under mlockall, the size itself.
	MaxSize int

	// Dir holds the files. The default is /dev/shm.
	Dir string

	// Mode is the files' permissions. The default is 0600, or 0660 with a Group.
	Mode fs.FileMode

	// Group, a name or a number, is given the files. It also lets this peer join
	// a segment that another user of the group created.
	Group string

	// AttachOnly makes a missing segment an error. It is sm.create, turned off.
	AttachOnly bool

	// Persist keeps the segment, and the blocks in transit, when its last peer leaves.
	// Stored buffers and waiting messages keep it without this.
	Persist bool

	// Backing is File if empty.
	Backing Backing

	// OnDemand has the creator leave pages uncommitted until they are allocated.
	OnDemand bool

	// TransitTTL is how long this peer's transfers wait to be imported before
	// their blocks are freed, or [Never]. 0 takes the creator's. If that is 0 too
	// they wait for ever, unless this peer is killed and the pool fills: see
	// [mpool.Transfer].
	TransitTTL time.Duration

	// Backlog is how many bytes may wait in all the pool's queues before this peer's
	// senders wait. 0 is half the pool.
	Backlog int

	// Label is what mpoolctl, the metrics and errors call this peer: at most 63 bytes of
	// printable text. The default is the name of the program, or of an interpreter's script.
	Label string

	// Pool holds the choices that every component has.
	Pool base.Options

	// These join a segment whatever that size is, since a percentage differs between cgroups.
	anySize, anyMaxSize bool
}

// Open joins the segment that options name, creating it if there is none. Each
// call makes a peer of its own, even within one process.
func Open(options Options) (mpool.Mpool, error) { return open(options, "") }

// Resize raises the size of a shared pool, up to its MaxSize, while its peers run. Addresses and handles
// stay valid, and waiters wake. Peers whose Size is the old one or the new can join.
//
// An error changes nothing. It is [mpool.ErrTooLarge] above MaxSize, [mpool.ErrNoMemory] if the file system
// lacks the room, [mpool.ErrInvalid] below the present size, and [mpool.ErrUnavailable] while a peer has a registrar.
func Resize(pool mpool.Mpool, size int) error { return resize(pool, size) }

// Export arranges for cmd's process to join pool with [Inherit]. It adds to
// cmd.Env and cmd.ExtraFiles, so call it after setting those, and start cmd
// before finalizing pool. A pool that is not shared is [errors.ErrUnsupported].
func Export(pool mpool.Mpool, cmd *exec.Cmd) error { return export(pool, cmd) }

// Inherit joins the pool that the parent process gave to [Export]. It works once.
// The peer's label is MPOOL_SM_LABEL, or else the default of [Options].
func Inherit() (mpool.Mpool, error) { return inherit() }
