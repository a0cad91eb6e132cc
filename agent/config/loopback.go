package config

import (
	"path/filepath"
	"strconv"
)

// MaxLoopbackNodes is how many nodes Loopback can lay out on one machine.
const MaxLoopbackNodes = 200

// Loopback returns the configuration of the node with a given number, from 1, in a cluster of that size on this
// machine alone. Its files are under dir, beside the key file cluster.key, and the kernel picks its ports.
func Loopback(dir string, number, size int, join []string) *Config {
	c := Default()
	c.Name, c.BindAddr, c.Ports = "n"+strconv.Itoa(number), "127.0.0.1", &Ports{}
	c.DataDir = filepath.Join(dir, c.Name)
	c.Cluster.KeyFile, c.Cluster.Join = filepath.Join(dir, "cluster.key"), join
	// The nodes share one address, so each hands out its own part of the dynamic ports.
	share := (c.Client.MaxDynamicPort - c.Client.MinDynamicPort) / uint16(size)
	c.Client.MinDynamicPort += share * uint16(number-1)
	c.Client.MaxDynamicPort = c.Client.MinDynamicPort + share - 1
	return c
}
