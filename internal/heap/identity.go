package heap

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
	// FormatVersion is the version of the stored format that this package writes.
	FormatVersion = 1
	// IdentitySize is how much of the metadata ReadIdentity needs.
	IdentitySize = identitySize

	identitySize = 64
	magic        = "MCAPOOL\x00"
	checksumAt   = identitySize - crc32.Size

	flagPersist = 1 << 0
)

// Identity is the part of a segment's header that never changes.
type Identity struct {
	ID         uint64 // random and not zero; handles carry it
	Size       int    // of the data
	Persist    bool
	TransitTTL time.Duration // for senders that set none
}

// Write stores id at the start of meta.
func (id Identity) Write(meta []byte) {
	le := binary.LittleEndian
	var flags uint32
	if id.Persist {
		flags |= flagPersist
	}
	copy(meta, magic)
	le.PutUint32(meta[8:], FormatVersion)
	le.PutUint32(meta[12:], flags)
	le.PutUint64(meta[16:], id.ID)
	le.PutUint64(meta[24:], uint64(id.Size))
	le.PutUint64(meta[32:], uint64(id.TransitTTL))
	le.PutUint32(meta[checksumAt:], crc32.ChecksumIEEE(meta[:checksumAt]))
}

// ReadIdentity parses the start of a metadata file. Errors match mpool.ErrCorrupt,
// and errors.ErrUnsupported too if the format is newer.
func ReadIdentity(meta []byte) (Identity, error) {
	le := binary.LittleEndian
	bad := func(format string, args ...any) (Identity, error) {
		return Identity{}, fmt.Errorf("%w: %s", mpool.ErrCorrupt, fmt.Sprintf(format, args...))
	}
	if len(meta) < identitySize {
		return bad("it has %d bytes, too few for a segment's header", len(meta))
	}
	if string(meta[:len(magic)]) != magic {
		return bad("it starts with %q, so it is not an mcapool segment", meta[:len(magic)])
	}
	if version := le.Uint32(meta[8:]); version != FormatVersion {
		return Identity{}, fmt.Errorf("%w, or %w: it has format version %d and this program reads version %d: upgrade mcapool",
			mpool.ErrCorrupt, errors.ErrUnsupported, version, FormatVersion)
	}
	if le.Uint32(meta[checksumAt:]) != crc32.ChecksumIEEE(meta[:checksumAt]) {
		return bad("its header fails its checksum")
	}
	flags := le.Uint32(meta[12:])
	id := Identity{
		ID:         le.Uint64(meta[16:]),
		Size:       int(le.Uint64(meta[24:])),
		Persist:    flags&flagPersist != 0,
		TransitTTL: time.Duration(le.Uint64(meta[32:])),
	}
	if id.ID == 0 || id.Size <= 0 || id.Size > MaxRegion || id.Size%UnitSize != 0 ||
		flags&^flagPersist != 0 || id.TransitTTL < 0 || id.TransitTTL > MaxTransitTTL {
		return bad("its header has impossible values: id %#x, size %d, flags %#x, transit_ttl %v", id.ID, id.Size, flags, id.TransitTTL)
	}
	return id, nil
}

// Phase says whether a segment's files may be joined.
type Phase uint64

// The phases, in order. They spell words, so that damage does not turn a segment
// that is ready into one that may be deleted.
const (
	Creating Phase = 0x676e697461657263 // "creating"
	Ready    Phase = 0x0000007964616572 // "ready"
	Removed  Phase = 0x006465766f6d6572 // "removed"
)

func headerOf(meta []byte) *header { return (*header)(unsafe.Pointer(unsafe.SliceData(meta))) }

// PhaseOf reads the phase from mapped metadata.
func PhaseOf(meta []byte) Phase { return Phase(headerOf(meta).phase.load()) }

// SetPhase stores the phase in mapped metadata.
func SetPhase(meta []byte, p Phase) { headerOf(meta).phase.store(uint64(p)) }
