// Package sim runs whole clusters of real agents in one process and on a fake clock, to test what Caravan
// promises under faults. Only tests use it.
//
// The network, the state disk, the driver and the wall clock are simulated, behind the seams of agent.Parts. All
// else is the product. A World checks every promise as it runs, mostly from what its tasks and disks really did, so
// a scenario only has to arrange trouble and say what it expects beyond them. Play makes up a scenario from a seed.
package sim
