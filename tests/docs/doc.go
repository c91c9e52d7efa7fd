// Package docs tests the manual: README.md and the Markdown files under docs/.
//
// Every Go block comes straight after a comment that names its source, by a path
// from the root of the repository:
//
//	<!-- source: docs/examples/hello/main.go -->
//
// The block must be consecutive lines of that file, indentation aside, and the
// file must be one that the tests run. That is either of:
//
//   - A program in docs/examples/NAME. It is run without arguments in a copy of
//     its directory, must succeed, and must print what output.txt holds if it has
//     such a file. One with peers in Python is run by a test in its directory.
//   - A test file, where the block lies in an Example with an Output comment.
//
// A block in another language is compared with its source if it names one.
// Relative links must lead to a file, and to a heading if they name one.
package docs
