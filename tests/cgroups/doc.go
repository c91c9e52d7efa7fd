// Package cgroups tests pools under a cgroup's memory limit, in the guest.
package cgroups
