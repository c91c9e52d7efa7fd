// Package shared tests shared pools as their users meet them: from several
// processes, users and namespaces, on full file systems, and with damaged files.
//
// A peer is the test binary run again, which calls the public API on request.
// Tests that need root or mpirun are skipped without them, except under CI=true.
package shared
