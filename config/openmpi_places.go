package config

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcapool/mcapool/internal/sys/stdio"
)

const (
	openMPISiteFile     = "openmpi-mca-params.conf"
	openMPIOverrideFile = "openmpi-mca-params-override.conf"
	openMPISets         = "amca-param-sets"
)

// openMPIFiles lists the files from the strongest, or returns nil if all are turned off.
func openMPIFiles() []string {
	list, set := openMPISetting("mca_base_param_files")
	// Open MPI has noted the list by the time that it reads this older name for it,
	// so these files come after the others and do not replace them.
	more, setMore := openMPISetting("mca_param_files")
	if more == "none" || list == "none" && !setMore {
		return nil
	}
	files := strings.Split(list, ",")
	if !set {
		files = []string{openMPIUserFile(), openMPISystemFile()}
	}
	return slices.Concat(openMPITuneFiles(), files, strings.Split(more, ","))
}

// openMPISetting reads a variable that says where files are, with "~/" expanded
// where Open MPI expands it.
func openMPISetting(name string) (value string, set bool) {
	if value, set = os.LookupEnv(openMPIPrefix + "opal_" + name); !set {
		value, set = os.LookupEnv(openMPIPrefix + name)
	}
	if home, err := os.UserHomeDir(); err == nil {
		value = strings.ReplaceAll(":"+value, ":~/", ":"+home+"/")[1:]
	}
	return value, set
}

// openMPITuneFiles finds the files of mpirun --tune. Open MPI reads none of them if one is missing.
func openMPITuneFiles() (files []string) {
	list, _ := openMPISetting("mca_base_envar_file_prefix")
	if list == "" {
		return nil
	}
	forced, _ := openMPISetting("mca_base_param_file_path_force")
	path, set := openMPISetting("mca_base_param_file_path")
	search := filepath.SplitList(path)
	if !set {
		search = []string{filepath.Join(openMPIDataDir(), openMPISets), "."}
	}
	search = append(filepath.SplitList(forced), search...)
	for _, name := range strings.FieldsFunc(list, func(r rune) bool { return r == ',' }) {
		dirs := search
		if filepath.IsAbs(name) {
			dirs = []string{""}
		} else if strings.Contains(name, "/") {
			dirs = []string{forced}
		}
		i := slices.IndexFunc(dirs, func(dir string) bool { return !unreadable(within(dir, name)) })
		if i < 0 {
			return nil
		}
		files = append(files, within(dirs[i], name))
	}
	return files
}

// within does not clean the name, in which ".." may follow a symbolic link.
func within(dir, name string) string {
	if dir == "" || dir == "." {
		return name
	}
	return dir + string(filepath.Separator) + name
}

// openMPIExportedFiles lists the files whose lines mpirun 5 has made variables of.
func openMPIExportedFiles() (files []string) {
	if os.Getenv("OPAL_USER_PARAMS_GIVEN") != "" {
		files = append(files, openMPIUserFile())
	}
	if os.Getenv("OPAL_SYS_PARAMS_GIVEN") != "" {
		files = append(files, openMPISystemFile())
	}
	return files
}

func openMPIUserFile() string {
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return filepath.Join(home, ".openmpi", "mca-params.conf")
}

// openMPISystemFile is the site's file, unless mpirun 5 has taken that of OMPIHOME instead.
func openMPISystemFile() string {
	if home := os.Getenv("OMPIHOME"); home != "" && os.Getenv("OPAL_SYS_PARAMS_GIVEN") != "" {
		return filepath.Join(home, "etc", openMPISiteFile)
	}
	return filepath.Join(openMPISiteDir(), openMPISiteFile)
}

func openMPISiteDir() string {
	return cmp.Or(os.Getenv("OPAL_SYSCONFDIR"), installedDir("etc", openMPISiteFile, openMPIOverrideFile), "/etc/openmpi")
}

func openMPIDataDir() string {
	if dir := os.Getenv("OPAL_PKGDATADIR"); dir != "" {
		return dir
	}
	share := cmp.Or(os.Getenv("OPAL_DATADIR"), os.Getenv("OPAL_DATAROOTDIR"), installedDir("share", "openmpi"), "/usr/share")
	return filepath.Join(share, "openmpi")
}

// installedDir finds a directory that Open MPI has compiled in, by any one of its
// entries, or returns "". On a cluster with several installations, mpirun 5 or
// else PATH tells which one is in use.
func installedDir(name string, entries ...string) string {
	prefix := os.Getenv("OPAL_PREFIX")
	if lib := os.Getenv("OMPI_LIBDIR_LOC"); prefix == "" && lib != "" {
		prefix = filepath.Dir(filepath.Clean(lib))
	}
	if prefix == "" {
		if program, err := exec.LookPath("ompi_info"); err == nil {
			if program, err = filepath.EvalSymlinks(program); err == nil {
				prefix = filepath.Dir(filepath.Dir(program))
			}
		}
	}
	for _, entry := range entries {
		if _, err := os.Stat(filepath.Join(prefix, name, entry)); prefix != "" && err == nil {
			return filepath.Join(prefix, name)
		}
	}
	return ""
}

// unreadable holds for the files that Open MPI passes over: one that is missing,
// one that is closed to this user, and one in a home that is closed or is no
// directory, as a service's often is.
func unreadable(path string) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() { // opening a pipe twice would lose its text
		return err != nil
	}
	_ = stdio.Reserve() // as in reader.contents
	f, err := os.Open(path)
	if err == nil {
		_ = f.Close()
	}
	return os.IsPermission(err)
}
