// Package rdma tests mpool/rdma as a configuration selects it, most of it in the guest.
package rdma
