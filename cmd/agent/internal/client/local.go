package client

import nomad "github.com/hashicorp/nomad/api"

// Local returns a client for the agent behind a socket, whatever the environment names.
func Local(socket string) (*Client, error) {
	address := "unix://" + socket
	inner, err := nomad.NewClient(&nomad.Config{Address: address})
	return &Client{Client: inner, address: address}, err
}
