package format

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"time"
	"unsafe"

	"github.com/mcapool/mcapool/mpool"
)

const (
	// Version is the version of the stored format that this package writes.
	Version = 2
	// HeadSize is how much of the metadata ReadHead needs.
	HeadSize = identitySize + 16
	sizeAt   = identitySize + 8

	identitySize = 64
	magic        = "MCAPOOL\x00"
	checksumAt   = identitySize - crc32.Size

	flagPersist     = 1 << 0
	flagDefaultName = 1 << 1
	flagOnDemand    = 1 << 2
)

// Identity is the part of a segment's header that its creator fixes.
type Identity struct {
	ID          uint64 // random and not zero; handles carry it
	Size        int    // of the data, when the header was read
	FirstSize   int    // when it was created
	MaxSize     int    // see Greatest
	OnDemand    bool   // its pages are committed as they are allocated
	Persist     bool
	DefaultName bool          // its name is a default one by the rules of format 2
	TransitTTL  time.Duration // for senders that set none
}

// Write stores a new segment's id at the start of meta.
func (id Identity) Write(meta []byte) {
	le := binary.LittleEndian
	var flags uint32
	if id.Persist {
		flags |= flagPersist
	}
	if id.DefaultName {
		flags |= flagDefaultName
	}
	if id.OnDemand {
		flags |= flagOnDemand
	}
	copy(meta, magic)
	le.PutUint32(meta[8:], Version)
	le.PutUint32(meta[12:], flags)
	le.PutUint64(meta[16:], id.ID)
	le.PutUint64(meta[24:], uint64(id.Size))
	le.PutUint64(meta[32:], uint64(id.TransitTTL))
	le.PutUint64(meta[40:], uint64(id.Greatest()))
	le.PutUint64(meta[sizeAt:], sizeWord(id.Size))
	le.PutUint32(meta[checksumAt:], crc32.ChecksumIEEE(meta[:checksumAt]))
}

// Head is the start of a metadata file, which is alike in the versions so far.
type Head struct {
	Version  int
	Phase    Phase
	Identity // zero if the segment is not ready and it was being rewritten
}

// ReadHead parses the start of a metadata file. Errors match mpool.ErrCorrupt,
// and errors.ErrUnsupported too if the format is newer.
func ReadHead(meta []byte) (Head, error) {
	le := binary.LittleEndian
	if len(meta) < HeadSize {
		return Head{}, badHead("it has %d bytes, too few for a segment's header", len(meta))
	}
	if string(meta[:len(magic)]) != magic {
		return Head{}, badHead("it starts with %q, so it is not an mcapool segment", meta[:len(magic)])
	}
	head := Head{Version: int(le.Uint32(meta[8:])), Phase: Phase(le.Uint64(meta[identitySize:]))}
	if head.Version < 1 || head.Version > Version {
		return Head{}, fmt.Errorf("%w, or %w: it has format version %d and this program reads up to version %d: upgrade mcapool",
			mpool.ErrCorrupt, errors.ErrUnsupported, head.Version, Version)
	}
	var err error
	head.Identity, err = readIdentity(meta, head.Version)
	switch {
	case head.Phase == Creating || head.Phase == Removed:
		return head, nil
	case head.Phase != readyPhases[head.Version]:
		return Head{}, badHead("its header has the phase %#x", uint64(head.Phase))
	}
	head.Phase = Ready
	return head, err
}

func badHead(format string, args ...any) error {
	return fmt.Errorf("%w: %s", mpool.ErrCorrupt, fmt.Sprintf(format, args...))
}

func readIdentity(meta []byte, version int) (Identity, error) {
	le := binary.LittleEndian
	if le.Uint32(meta[checksumAt:]) != crc32.ChecksumIEEE(meta[:checksumAt]) {
		return Identity{}, badHead("its header fails its checksum")
	}
	flags := le.Uint32(meta[12:])
	id := Identity{
		ID:          le.Uint64(meta[16:]),
		Size:        int(le.Uint64(meta[24:])),
		Persist:     flags&flagPersist != 0,
		DefaultName: flags&flagDefaultName != 0,
		TransitTTL:  time.Duration(le.Uint64(meta[32:])),
	}
	id.FirstSize, id.MaxSize, id.OnDemand = id.Size, id.Size, flags&flagOnDemand != 0
	if version > 1 {
		id.Size, id.MaxSize = sizeIn(le.Uint64(meta[sizeAt:])), int(le.Uint64(meta[40:]))
	}
	sized := 0 < id.FirstSize && id.FirstSize <= id.Size && id.Size <= id.MaxSize && id.MaxSize <= MaxRegion && (id.FirstSize|id.Size|id.MaxSize)%UnitSize == 0
	if id.ID == 0 || !sized || flags&^(flagPersist|flagDefaultName|flagOnDemand) != 0 || !ValidTransitTTL(id.TransitTTL) {
		return Identity{}, badHead("its header has impossible values: id %#x, size %d (from %d to %d), flags %#x, transit_ttl %v",
			id.ID, id.Size, id.FirstSize, id.MaxSize, flags, id.TransitTTL)
	}
	return id, nil
}

// Phase says whether a segment's files may be joined.
type Phase uint64

// The phases, in order. They spell words, so that damage does not turn a segment
// that is ready into one that may be deleted.
const (
	Creating Phase = 0x676e697461657263 // "creating"
	Ready    Phase = 0x0000327964616572 // "ready2"
	Removed  Phase = 0x006465766f6d6572 // "removed"
)

// readyPhases is Ready by version. A version 1 peer reads the version before it has
// its lock and the phase after, so only the phase keeps it out of files that have
// started afresh in between.
var readyPhases = [...]Phase{1: 0x7964616572, Version: Ready}

func headerOf(meta []byte) *header { return (*header)(unsafe.Pointer(unsafe.SliceData(meta))) }

// SetPhase stores the phase in mapped metadata.
func SetPhase(meta []byte, p Phase) { headerOf(meta).phase.Store(uint64(p)) }
