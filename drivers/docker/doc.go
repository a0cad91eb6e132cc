// Package docker runs tasks as containers on a Docker engine.
//
// The driver keeps one small file for each task, which names its container and holds its exit. One stream of
// events from the engine says when containers end, and their output is read from the engine's log. Whenever the
// driver or the engine has been away, every task is compared with its container again.
package docker
