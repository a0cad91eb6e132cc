// Package health tells what a machine is, and how it is doing.
//
// Fingerprint describes the machine once, and Stats measures it when someone asks. A Monitor watches it:
// readings of the host and facts from the agent go through State.Step, a pure function, which turns them into
// the conditions and the pressure that the node advertises.
package health
