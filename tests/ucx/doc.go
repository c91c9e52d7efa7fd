// Package ucx tests that a device behind UCX's registration cache reads the bytes
// that the program wrote, after each way in which a pool changes its pages.
//
// The program that links UCX is under testdata, so that the module builds without it.
package ucx
