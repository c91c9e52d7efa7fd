//go:build linux && cgo && mcapool_library

/* A forked child has one thread, so the Go runtime that it inherits would hang. The child
 * never enters it. To open a pool it loads another copy of this library, with a runtime of
 * its own, and this copy passes every call on to that one. Only the first copy
 * handles forks: a handler that a copy added could miss a fork that another thread had begun. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "internal.h"

int forked;
unsigned generation;

static void *child_library, *child_functions[MAX_FUNCTIONS];

static pthread_mutex_t fork_lock = PTHREAD_MUTEX_INITIALIZER;
/* A thread that opens one pool after another would otherwise take the lock again before a waiting fork woke. */
static pthread_mutex_t next_in_line = PTHREAD_MUTEX_INITIALIZER;
static struct membership *memberships;

/* A copy is loaded by a path that begins thus. */
static const char copy_prefix[] = "/proc/self/fd/./";
enum { MAX_GENERATION = 255 };

/* Through this, runtime/cgo enters Go at the exit of each thread that has ever called it. */
extern void (*x_crosscall2_ptr)(void (*)(void *), void *, int, size_t) __attribute__((weak));

/* The file that the first copy was loaded from, as it was then. */
static struct {
	char path[PATH_MAX];
	struct stat file;
} origin;

void block_forks(void) {
	pthread_mutex_lock(&next_in_line);
	pthread_mutex_lock(&fork_lock);
	pthread_mutex_unlock(&next_in_line);
}

void allow_forks(void) { pthread_mutex_unlock(&fork_lock); }

void add_membership(struct membership *m) {
	m->next = memberships;
	memberships = m;
}

void remove_membership(struct membership *m) {
	struct membership **link = &memberships;
	while (*link != m) {
		link = &(*link)->next;
	}
	*link = m->next;
}

/* Gives up, in a forked child, what this copy had in the parent. */
static void retire(void) {
	if (&x_crosscall2_ptr) {
		x_crosscall2_ptr = NULL;
	}
	for (struct membership *m = memberships; m; m = m->next) {
		/* Copies of the descriptors would keep the parent's locks after its death. */
		close(m->meta_fd);
		close(m->data_fd);
		/* The child holds nothing there. The range stays taken, so that no old pointer reaches a new pool. */
		if (mmap(m->data, m->size, PROT_NONE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) == MAP_FAILED) {
			mprotect(m->data, m->size, PROT_NONE);
		}
	}
	memberships = NULL;
}

static void (*retire_newest)(void) = retire;

static void in_child(void) {
	forked = 1;
	retire_newest();
	pthread_mutex_init(&next_in_line, NULL);
	child_library = NULL;
	memset(child_functions, 0, sizeof child_functions);
	allow_forks();
}

__attribute__((constructor)) static void at_load(void) {
	Dl_info self;
	const char *path = dladdr(&origin, &self) ? self.dli_fname : "";
	if (strncmp(path, copy_prefix, strlen(copy_prefix)) == 0) {
		return;
	}
	if (realpath(path, origin.path)) {
		stat(origin.path, &origin.file);
	}
	pthread_atfork(block_forks, allow_forks, in_child);
}

/* Is called in a new copy by the first. */
void mcapool_internal_succeed(unsigned number, void (**its_retire)(void)) {
	generation = number;
	*its_retire = retire;
}

void *child_function(int index, const char *name) {
	void *function = __atomic_load_n(&child_functions[index], __ATOMIC_ACQUIRE), *library;
	if (!function && (library = __atomic_load_n(&child_library, __ATOMIC_ACQUIRE))) {
		__atomic_store_n(&child_functions[index], function = dlsym(library, name), __ATOMIC_RELEASE);
	}
	return function;
}

mcapool_result refuse_inherited(void) {
	return fail(MCAPOOL_ERR_FORKED, "mpool: this was inherited through fork, and belongs to the parent: open the pool again in the child");
}

static mcapool_result cannot_load(const char *why) {
	return fail(MCAPOOL_ERR_FORKED,
		"mpool: a forked child needs its own copy of %s to open a pool (%s): start it by spawn or exec, not by fork alone", origin.path, why);
}

/* Returns a descriptor of a new file with the same bytes, since dlopen loads each file only once. */
static int copy_file(int from, off_t size) {
	int to = memfd_create("libmcapool", MFD_CLOEXEC);
	for (off_t done = 0; to >= 0 && done < size;) {
		ssize_t n = sendfile(to, from, &done, size - done);
		if (n == 0 || (n < 0 && errno != EINTR)) {
			close(to);
			return -1;
		}
	}
	return to;
}

mcapool_result load_child_library(void) {
	if (child_library) {
		return MCAPOOL_OK;
	}
	if (generation == MAX_GENERATION) {
		return cannot_load("its ancestors have loaded too many");
	}
	struct stat now;
	int file = open(origin.path, O_RDONLY | O_CLOEXEC);
	if (file < 0) {
		return cannot_load(strerror(errno));
	}
	if (fstat(file, &now) != 0 || now.st_ino != origin.file.st_ino || now.st_mtime != origin.file.st_mtime) {
		close(file);
		return cannot_load("the file has been replaced");
	}
	int copy = copy_file(file, now.st_size), error = errno;
	close(file);
	if (copy < 0) {
		return cannot_load(strerror(error));
	}
	/* dlopen also takes a name that it has seen for the same library, so each generation spells its own. */
	char path[64 + MAX_GENERATION];
	int length = snprintf(path, sizeof path, "%s", copy_prefix);
	for (unsigned i = 0; i < generation; i++) {
		path[length++] = '/';
	}
	snprintf(path + length, sizeof path - length, "%d", copy);
	void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	close(copy);
	__typeof__(mcapool_internal_succeed) *succeed = library ? dlsym(library, "mcapool_internal_succeed") : NULL;
	if (!succeed) {
		return cannot_load(dlerror());
	}
	succeed(++generation, &retire_newest);
	__atomic_store_n(&child_library, library, __ATOMIC_RELEASE);
	return MCAPOOL_OK;
}
