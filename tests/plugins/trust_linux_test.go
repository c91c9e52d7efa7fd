package plugins

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/plugin"
	"github.com/mcapool/mcapool/registry"
)

// tree makes top/own/real, a script that notes its start, and then runs a shell
// command in the rig's directory. It returns what tells whether the script has run.
func (r *rig) tree(command string) (ran func() bool) {
	r.t.Helper()
	script := r.script("a", "")
	cmd := exec.CommandContext(r.t.Context(), "sh", "-ec", "umask 022; mkdir -p top/own other; mv mpool-plugin-a top/own/real; "+command)
	cmd.Dir = r.dir
	if out, err := cmd.CombinedOutput(); err != nil {
		r.t.Fatalf("%s: %v\n%s", command, err, out)
	}
	return func() bool { return len(starts(script)) > 0 }
}

func TestAPluginRunsOnlyIfNobodyElseHasASayInItsPath(t *testing.T) {
	// The culprit is what the refusal must name, or "" if the plugin must run.
	for name, c := range map[string]struct{ command, path, culprit string }{
		"private":                      {":", "top/own/real", ""},
		"under a sticky directory":     {"chmod 1777 top", "top/own/real", ""},
		"own links":                    {`ln -s "$PWD/top" other/a; ln -s a/own/../own/./real other/b`, "other/b", ""},
		"dot-dot after a link":         {"ln -s ../top/own other/a; ln -s a/../own/real other/b", "other/b", ""},
		"group's directory":            {"chmod 775 top/own", "top/own/real", "top/own"},
		"sticky directory":             {"chmod 1777 top/own", "top/own/real", "top/own"},
		"group's ancestor":             {"chmod 775 top", "top/own/real", "top"},
		"everybody's ancestor":         {"chmod 757 top", "top/own/real", "top"},
		"link into an open directory":  {"chmod 777 top/own; ln -s ../top/own/real other/a", "other/a", "top/own"},
		"link in an open directory":    {"chmod 775 other; ln -s ../top/own other/a", "other/a/real", "other"},
		"link in a sticky directory":   {"chmod 1777 other; ln -s ../top/own/real other/a", "other/a", "other"},
		"another's directory":          {"chown 12345 top/own", "top/own/real", "top/own"},
		"another's ancestor":           {"chown 12345 top", "top/own/real", "top"},
		"nobody's ancestor":            {"chown 65534 top", "top/own/real", "top"},
		"another's sticky ancestor":    {"chown 12345 top; chmod 1777 top", "top/own/real", "top"},
		"another's link":               {"ln -s real top/own/a; chown -h 12345 top/own/a", "top/own/a", "top/own/a"},
		"another's link to the parent": {"ln -s top/own a; chown -h 12345 a", "a/real", "a"},
		"another's link behind ours":   {"ln -s top/own/real b; ln -s b a; chown -h 12345 b", "a", "b"},
	} {
		t.Run(name, func(t *testing.T) {
			if strings.Contains(c.command, "chown") {
				testenv.Root(t)
			}
			r := newRig(t)
			ran := r.tree(c.command)
			path := filepath.Join(r.dir, c.path)
			_, err := plugin.Open(plugin.Options{Path: path, Timeout: patience})
			if ran() != (c.culprit == "") {
				t.Fatalf("the plugin ran: %v (%v)", ran(), err)
			}
			if c.culprit != "" {
				testenv.WantError(t, err, mpool.ErrUnavailable, path, "is refused", strconv.Quote(filepath.Join(r.dir, c.culprit)))
			}
		})
	}
}

func TestAPathThatLeadsToNoFileIsRefusedAndLeavesNoDescriptor(t *testing.T) {
	r := newRig(t)
	r.tree("ln -s loop loop; ln -s missing dangling; ln -s / root")
	before := descriptors(t)
	for path, want := range map[string]string{
		"loop": "too many levels", "dangling": "no such file", "root": "not a regular file", "top/own/real/x": "not a directory",
	} {
		_, err := plugin.Open(plugin.Options{Path: filepath.Join(r.dir, path)})
		testenv.WantError(t, err, mpool.ErrUnavailable, want)
	}
	if after := descriptors(t); after > before {
		t.Errorf("descriptors went from %d to %d", before, after)
	}
}

func TestThePathIsCheckedAtEveryStart(t *testing.T) {
	r := newRig(t)
	path := r.plugin("a")
	p := r.open(plugin.Options{Path: path})
	testenv.Must(t, os.Chmod(r.dir, 0o770))
	kill(t, latest(path))
	testenv.WantError(t, allocError(p, mib), mpool.ErrUnavailable, "chmod go-w")
}

// hostInUserNamespace runs a host of the plugin at path where every owner but root is hidden.
func hostInUserNamespace(t *testing.T, path string) ([]byte, error) {
	t.Helper()
	host := testenv.Child(t, "host", path)
	host.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER
	host.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{Size: 1}}
	host.SysProcAttr.GidMappings = host.SysProcAttr.UidMappings
	out, err := host.CombinedOutput()
	if host.Process == nil {
		testenv.Missing(t, "user namespaces (%v)", err)
	}
	return out, err
}

func TestOwnersThatAUserNamespaceHidesMayOnlyBeAboveThePluginsDirectory(t *testing.T) {
	testenv.Namespaces(t)
	for hidden, want := range map[string]bool{"top": true, "top/own": false} {
		r := newRig(t)
		ran := r.tree("chown 12345 " + hidden)
		out, _ := hostInUserNamespace(t, filepath.Join(r.dir, "top/own/real"))
		if ran() != want {
			t.Errorf("with the owner of %s hidden, the plugin ran: %v\n%s", hidden, ran(), out)
		}
	}
}

func TestAPluginThatSHA256DoesNotListIsNeverStarted(t *testing.T) {
	r := newRig(t)
	listed, unlisted := r.plugin("a"), r.plugin("bb")
	pin := " plugin_sha256=a:" + sumOf(t, listed)
	for _, pairs := range []string{"components=bb,a", "components=^anon", "a.priority=101 bb.priority=102"} {
		if name, err := r.selected(pairs+pin, ""); name != "a" || err != nil {
			t.Errorf("%s: got %s (error: %v), want a", pairs, name, err)
		}
	}
	_, err := r.selected("components=bb"+pin, "")
	testenv.WantError(t, err, mpool.ErrUnavailable, unlisted, "Set mpool_plugin_sha256", "add bb:HEX")

	d, err := registry.Describe(r.configure(pin), "")
	testenv.Must(t, err)
	for _, c := range d.Components {
		if strings.Contains(fmt.Sprint(c.Unavailable), "does not list it") != (c.Name == "bb") {
			t.Errorf("%s is described with %v", c.Name, c.Unavailable)
		}
	}
	if n := len(starts(unlisted)); n != 0 {
		t.Errorf("the unlisted plugin was started %d times", n)
	}
}
