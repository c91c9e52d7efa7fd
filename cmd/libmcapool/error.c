//go:build linux && cgo && mcapool_library

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "internal.h"

enum { ERROR_SIZE = 4096 };

/* Each thread's last error is on the heap. Go needs the library's thread-local variables to be
 * in the static block, where dlopen has little room. */
static pthread_key_t last_error;
static int has_key;

__attribute__((constructor)) static void at_load(void) { has_key = pthread_key_create(&last_error, free) == 0; }

mcapool_result fail(mcapool_result result, const char *format, ...) {
	char *text = has_key ? pthread_getspecific(last_error) : NULL;
	if (!text && has_key && (text = malloc(ERROR_SIZE)) && pthread_setspecific(last_error, text) != 0) {
		free(text);
		text = NULL;
	}
	va_list values;
	va_start(values, format);
	vsnprintf(text, text ? ERROR_SIZE : 0, format, values);
	va_end(values);
	return result;
}

mcapool_result fail_with(mcapool_result result, const char *text, int size) { return fail(result, "%.*s", size, text); }

const char *mcapool_last_error(void) {
	const char *text = has_key ? pthread_getspecific(last_error) : NULL;
	return text ? text : "";
}

const char *mcapool_strerror(mcapool_result result) {
	static const char *const texts[] = {
		[MCAPOOL_OK] = "success",
		[MCAPOOL_ERR_OTHER] = "failure",
		[MCAPOOL_ERR_NO_MEMORY] = "out of memory",
		[MCAPOOL_ERR_TOO_LARGE] = "too large",
		[MCAPOOL_ERR_INVALID] = "invalid argument",
		[MCAPOOL_ERR_STALE] = "stale reference",
		[MCAPOOL_ERR_CLOSED] = "closed",
		[MCAPOOL_ERR_LEAK] = "leak",
		[MCAPOOL_ERR_CORRUPT] = "corrupt",
		[MCAPOOL_ERR_UNAVAILABLE] = "unavailable",
		[MCAPOOL_ERR_UNSUPPORTED] = "unsupported",
		[MCAPOOL_ERR_NOT_EXIST] = "does not exist",
		[MCAPOOL_ERR_EMPTY] = "empty",
		[MCAPOOL_ERR_FULL] = "full",
		[MCAPOOL_ERR_TIMED_OUT] = "timed out",
		[MCAPOOL_ERR_FORKED] = "inherited through fork",
	};
	return texts[(size_t)result < sizeof texts / sizeof *texts ? result : MCAPOOL_ERR_OTHER];
}
