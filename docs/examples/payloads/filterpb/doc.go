// Package filterpb is the example's own gRPC service. Generating it takes protoc,
// protoc-gen-go and protoc-gen-go-grpc.
package filterpb

//go:generate protoc --go_out=. --go_opt=paths=source_relative --go-grpc_out=. --go-grpc_opt=paths=source_relative filter.proto
