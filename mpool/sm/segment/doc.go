// Package segment shares raw memory between the processes of one machine, for
// programs that lay out their own structures in it.
//
// A segment has a control area and a data area, and lives in a file or in
// System V shared memory. One process calls [Create], or [Adopt] to share memory
// that it already has, and sends the [Descriptor] to its peers, which [Attach].
// [Segment.UnlinkAfter] removes the segment's name once all have come; from then
// on the kernel frees it when the last of them closes it or dies. If all die
// before that, mpoolctl lists and removes the file.
//
// No lock lives in the memory, so a peer that is stopped or killed blocks nobody.
// Nothing in it is ever freed, either: for that, use a pool of package sm.
//
// Segments need Linux. Elsewhere Create, Adopt and Attach answer
// [mpool.ErrUnavailable]. docs/raw-segments.md has the limits.
package segment
