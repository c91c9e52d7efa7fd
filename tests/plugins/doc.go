// Package plugins tests the host against plugins that are broken, hang or are
// killed. Each plugin is a real process: the test binary under another name, or
// a shell script.
package plugins
