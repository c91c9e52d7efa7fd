// Package mixed is the Go peer of the soak's mixed scenario, and the board on which all its
// peers keep their records. The peers in C and Python, in ../testdata, repeat the board's layout.
// It is apart from the test so that a peer links little, and starts quickly.
package mixed
