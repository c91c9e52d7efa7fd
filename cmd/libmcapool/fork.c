//go:build linux

/* A forked child has one thread, so the Go runtime that it inherits would hang. The child
 * never enters it. To open a pool it loads another copy of this library, with a runtime of
 * its own, and this copy passes every call on to that one. */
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
void *child_library;

static pthread_mutex_t fork_lock = PTHREAD_MUTEX_INITIALIZER;
static struct membership *memberships;

/* The file that the first copy was loaded from, as it was then. */
static struct origin {
	char path[PATH_MAX];
	struct stat file;
} origin;

void block_forks(void) { pthread_mutex_lock(&fork_lock); }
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

static void in_child(void) {
	forked = 1;
	for (struct membership *m = memberships; m; m = m->next) {
		/* A copy of the descriptor would keep the parent's locks after its death. */
		close(m->lock_fd);
		/* The child holds nothing there. The range stays taken, so that no old pointer reaches a new pool. */
		if (mmap(m->data, m->size, PROT_NONE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) == MAP_FAILED) {
			mprotect(m->data, m->size, PROT_NONE);
		}
	}
	memberships = NULL;
	allow_forks();
}

__attribute__((constructor)) static void at_load(void) {
	Dl_info self;
	if (dladdr(&origin, &self) && realpath(self.dli_fname, origin.path)) {
		stat(origin.path, &origin.file);
	}
	pthread_atfork(block_forks, allow_forks, in_child);
}

/* Is called in a new copy by the one that has loaded it. */
void mcapool_internal_succeed(const struct origin *first, unsigned older) {
	origin = *first;
	generation = older + 1;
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
	char path[64 + 256];
	int length = snprintf(path, sizeof path, "/proc/self/fd/");
	for (unsigned i = 0; i < generation % 256; i++) {
		path[length++] = '/';
	}
	snprintf(path + length, sizeof path - length, "%d", copy);
	void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	close(copy);
	void (*succeed)(const struct origin *, unsigned) = library ? dlsym(library, "mcapool_internal_succeed") : NULL;
	if (!succeed) {
		return cannot_load(dlerror());
	}
	succeed(&origin, generation);
	__atomic_store_n(&child_library, library, __ATOMIC_RELEASE);
	return MCAPOOL_OK;
}
