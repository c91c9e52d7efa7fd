package adapt_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/adapt"
	"github.com/mcapool/mcapool/mpool/anon"
)

func ExampleMakeSlice() {
	pool, err := anon.Open(anon.Options{})
	if err != nil {
		log.Fatal(err)
	}
	type point struct{ X, Y float32 }
	points, buffer, err := adapt.MakeSlice[point](pool, 1000)
	if err != nil {
		log.Fatal(err)
	}
	points[1].X = 2.5
	fmt.Println(points[:2], len(buffer.Bytes()))
	if err := pool.Free(buffer); err != nil {
		log.Fatal(err)
	}
	if err := pool.Finalize(); err != nil {
		log.Fatal(err)
	}
	// Output: [{0 0} {2.5 0}] 8000
}

func ExampleNewBufferPool() {
	pool, err := anon.Open(anon.Options{})
	if err != nil {
		log.Fatal(err)
	}
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "hello")
	}))
	defer backend.Close()
	target := &url.URL{Scheme: "http", Host: backend.Listener.Addr().String()}

	buffers, err := adapt.NewBufferPool(pool, 0) // 0 means 32 KiB
	if err != nil {
		log.Fatal(err)
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.BufferPool = buffers

	response := httptest.NewRecorder()
	proxy.ServeHTTP(response, httptest.NewRequest("GET", "/", nil))
	fmt.Println(response.Body)
	if err := pool.Finalize(); err != nil {
		log.Fatal(err)
	}
	// Output: hello
}

func ExampleChunkedBuffer() {
	pool, err := anon.Open(anon.Options{Size: 16 << 20})
	if err != nil {
		log.Fatal(err)
	}
	readAll := func(ctx context.Context, r io.Reader) (mpool.Buffer, error) {
		body, err := adapt.NewChunkedBuffer(ctx, pool, adapt.ChunkedOptions{})
		if err != nil {
			return mpool.Buffer{}, err
		}
		defer func() { _ = body.Close() }()
		if _, err := body.ReadFrom(r); err != nil {
			return mpool.Buffer{}, err
		}
		return body.Detach() // one Buffer, to send or free
	}
	b, err := readAll(context.Background(), strings.NewReader(strings.Repeat("hello", 1e6)))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%d %s\n", len(b.Bytes()), b.Bytes()[:5])
	if err := pool.Free(b); err != nil {
		log.Fatal(err)
	}
	if err := pool.Finalize(); err != nil {
		log.Fatal(err)
	}
	// Output: 5000000 hello
}
