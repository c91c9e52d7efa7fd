// Package shmfile keeps the two files of a shared pool: it creates them, joins
// them and removes them, while other processes do the same and may die anywhere.
//
// The metadata file gets its name only once it has a header and its creator's
// lock, and loses it last. So a name never leads to a half-written header, and a
// data file is without its metadata only if somebody else removed that.
//
// Locks on single bytes of the metadata file do the rest. Every peer has a shared
// lock on the presence byte, so whoever gets the exclusive one is alone: the
// creator, the last peer to leave, or the first to find the files abandoned. Only
// such a process changes the header, so the others read it once they have their lock.
package shmfile

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/mcapool/mcapool/internal/numa"
	"github.com/mcapool/mcapool/mpool"
)

const (
	// DefaultDir is where segments live unless the user says otherwise.
	DefaultDir = "/dev/shm"
	// DefaultSize fits Docker's /dev/shm of 64 MB.
	DefaultSize = 32 << 20

	maxName    = 200
	filePrefix = "mcapool."
	metaSuffix = ".meta"
	dataSuffix = ".data"
	nextSuffix = ".next" // metadata that a migration is writing
)

// The bytes of the metadata file that are locked.
const (
	presenceByte  = 0
	pagesByte     = 1 // shared by peers that pin the data, exclusive while one releases pages or resizes
	firstSlotByte = 64

	// From here on, a byte is shared for each child between its Export and its Inherit.
	firstExportByte = 1024
)

// dataByte of the data file is shared by every peer, to show that the file is in use
// even if somebody removes its metadata.
const dataByte = 0

// Options say which segment to open, and how to create it. All are valid.
type Options struct {
	Dir, Name           string
	DefaultName         bool // the user chose none
	Size                int  // 0 takes the segment's, or DefaultSize
	MaxSize             int  // 0 takes the segment's, or the default
	AnySize, AnyMaxSize bool // that size is only for a new segment
	Mode                fs.FileMode
	GID                 int // -1 for the process's own
	AttachOnly          bool
	Persist             bool
	OnDemand            bool
	TransitTTL          time.Duration
	Backlog             int
	Placement           numa.Placement // of the data
}

// CheckName returns why name cannot be part of a file's name.
func CheckName(name string) error {
	var problem string
	switch {
	case name == "":
		problem = "is empty"
	case len(name) > maxName:
		problem = fmt.Sprintf("is longer than %d bytes", maxName)
	case strings.Contains(name, "/") || strings.Contains(name, ".."):
		problem = `contains "/" or "..", but the directory belongs in sm.dir`
	case !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }):
		problem = "contains a character that cannot be printed"
	default:
		return nil
	}
	return fmt.Errorf("%w: sm.name %.220q %s: use a plain name such as \"frames\"", mpool.ErrInvalid, name, problem)
}

// stem returns a segment's paths without their suffixes.
func stem(dir, name string) string { return filepath.Join(dir, filePrefix+name) }
