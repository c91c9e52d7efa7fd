// Package imports tests who may import whom. "make lint" runs it too.
package imports
