// Package plugin takes a pool's memory from another executable.
//
// A plugin is a program whose main calls [Serve]. The host asks it for large
// regions over gRPC, receives their file descriptors over a Unix socket, maps
// them and cuts them up itself. So an allocation costs no call, and a plugin that
// dies invalidates no memory. Each pool has a plugin process of its own.
//
// # Selection
//
// Importing this package makes each file mpool-plugin-NAME in the directories of
// plugin.path the component NAME. The first directory that has a name wins, and a
// component that is linked in wins over any file. The parameters are:
//
//	plugin.path     absolute directories; none by default
//	plugin.timeout  the deadline of the start and of each call
//	plugin.sha256   NAME:HEX for each plugin that may be started; empty allows all
//	plugin.size     the most that a plugin's pool holds; "size" sets it too
//
// Only a running plugin can tell its priority and parameters, and registry.Open
// starts none without a reason. A plugin that "components" lists, or whose
// NAME.priority is set, is ranked like any component. The others come after
// those, by their declared priorities, and are started only if none of those can
// run. A plugin's keys are checked when its turn comes. registry.Describe starts
// every plugin that may run, and checks its keys.
//
// # Failures
//
// A plugin that misses a deadline is killed. Once a plugin is dead, its buffers
// can still be used and freed, but its pins are gone: Buffer.Registration reports
// false for them, PinnedBytes falls, the logger gets a record, and regions that were
// pinned grant no more buffers. When the pool next grows it starts the plugin again.
// While starts keep failing they are spaced out, up to 5 s apart, and growth fails
// with mpool.ErrUnavailable and the end of the plugin's standard error.
//
// A plugin ends when its pool is finalized or its host dies, however that happens.
//
// Plugins need Linux. Elsewhere [Open] and [Serve] fail with mpool.ErrUnavailable.
package plugin
