package plugin

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcapool/mcapool/config/param"
	"github.com/mcapool/mcapool/internal/finder"
	"github.com/mcapool/mcapool/internal/spelling"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/registry/component"
)

const filePrefix = "mpool-plugin-"

func init() {
	finder.Register(finder.Finder{
		Name: "plugin",
		Params: []param.Param{
			{Name: "plugin.path", Type: param.List, Help: "the absolute directories in which each file mpool-plugin-NAME is the component NAME"},
			{Name: "plugin.timeout", Type: param.Duration, Default: defaultTimeout.String(), Help: "the deadline of a plugin's start and of each call to it"},
			{Name: "plugin.sha256", Type: param.List, Help: "NAME:HEX, the SHA-256 of each plugin that may be started; empty allows all"},
			{Name: "plugin.size", Type: param.Size, PoolSize: true, Default: "0", Help: "the most that a plugin's pool holds, rounded up to 64 KiB; 0 for no limit"},
		},
		List: func(v param.Values) ([]string, string) {
			paths, searched := search(v)
			return slices.Sorted(maps.Keys(paths)), searched
		},
		Load: func(v param.Values, name string, logger *slog.Logger) (component.Component, func(), error) {
			paths, searched := search(v)
			if paths[name] == "" {
				return component.Component{}, nil, fmt.Errorf("%w: %s has just been removed. %s", mpool.ErrUnavailable, filePrefix+name, searched)
			}
			sum, err := pinnedSum(v, name, paths)
			if err != nil {
				return component.Component{}, nil, err
			}
			return load(Options{
				Path: paths[name], SHA256: sum, Timeout: v.Duration("plugin.timeout"), Logger: logger, Size: v.Size("plugin.size"),
			}, name)
		},
	})
}

// search returns the executables by plugin name, and says where it looked. A
// directory that cannot be read is no error, since other machines that share the
// configuration may have it.
func search(v param.Values) (paths map[string]string, searched string) {
	paths = map[string]string{}
	var dirs, misnamed, subdirs []string
	for _, dir := range v.List("plugin.path") {
		// What runs must not depend on where the program was started.
		if !filepath.IsAbs(dir) {
			dirs = append(dirs, fmt.Sprintf("%q (not searched: use an absolute path)", dir))
			continue
		}
		_ = sys.ReserveStdio() // a start reports the failure, and no write can reach a directory
		entries, err := os.ReadDir(dir)
		switch {
		case err == nil:
			dirs = append(dirs, fmt.Sprintf("%q", dir))
		case len(filepath.SplitList(dir)) > 1:
			dirs = append(dirs, fmt.Sprintf("%q (separate directories with commas)", dir))
		default:
			dirs = append(dirs, fmt.Sprintf("%q (%v)", dir, errors.Unwrap(err)))
		}
		for _, entry := range entries {
			switch name, ok := strings.CutPrefix(entry.Name(), filePrefix); {
			case !ok:
			case entry.IsDir():
				subdirs = append(subdirs, filepath.Join(dir, entry.Name()))
			case !spelling.IsName(name):
				misnamed = append(misnamed, entry.Name())
			case paths[name] == "":
				paths[name] = filepath.Join(dir, entry.Name())
			}
		}
	}
	if len(dirs) == 0 {
		return paths, "For a plugin, set plugin.path to the directory of its file " + filePrefix + "NAME"
	}
	searched = fmt.Sprintf("The plugin NAME is a file %sNAME in plugin.path (%v): %s", filePrefix, v.Origin("plugin.path"), strings.Join(dirs, ", "))
	if len(misnamed) > 0 {
		searched += fmt.Sprintf(`. %q is ignored, since a NAME is a lower-case letter and then letters, digits, "_" and "-"`, misnamed[0])
	}
	if len(subdirs) > 0 {
		searched += fmt.Sprintf(". %q is ignored, since it is a directory: if the plugin is in it, add it to plugin.path", subdirs[0])
	}
	return paths, searched
}

// pinnedSum returns the hash that a plugin must have, or "" if plugin.sha256 is empty.
func pinnedSum(v param.Values, name string, paths map[string]string) (string, error) {
	sums := map[string]string{}
	for _, item := range v.List("plugin.sha256") {
		owner, sum, _ := strings.Cut(item, ":")
		owner, sum = spelling.Fold(strings.TrimSpace(owner)), strings.TrimSpace(sum)
		if _, err := parseSum(sum); err != nil || sum == "" || sums[owner] != "" {
			return "", fmt.Errorf("%w: plugin.sha256 has %.100q: write each plugin once, as NAME:HEX with the 64 digits that sha256sum prints", mpool.ErrInvalid, item)
		}
		sums[owner] = sum
	}
	if sum := sums[spelling.Fold(name)]; sum != "" || len(sums) == 0 {
		return sum, nil
	}
	// A slip in a name is a mistake to report, and no reason to try the next candidate.
	for found := range paths {
		delete(sums, spelling.Fold(found))
	}
	if strays := slices.Sorted(maps.Keys(sums)); len(strays) > 0 {
		return "", fmt.Errorf("%w: plugin.sha256 names %.80q, which is no plugin here, and does not name %s: correct the name, or add %[3]s",
			mpool.ErrInvalid, strays[0], name)
	}
	return "", fmt.Errorf("%w: plugin %q is not started, since plugin.sha256 (%v) does not list it: add %s:HEX with the 64 digits that sha256sum prints",
		mpool.ErrUnavailable, paths[name], v.Origin("plugin.sha256"), name)
}

// parseSum returns nil for "".
func parseSum(text string) ([]byte, error) {
	if text == "" {
		return nil, nil
	}
	sum, err := hex.DecodeString(text)
	if err != nil || len(sum) != sha256.Size {
		return nil, fmt.Errorf("%w: SHA256 is %.100q: give the 64 digits that sha256sum prints", mpool.ErrInvalid, text)
	}
	return sum, nil
}
