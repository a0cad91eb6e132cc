// Package snapshot saves what people have put into a cluster, and puts it back: jobs, variables, tokens and
// namespaces. Allocs, nodes and their data belong to the machines. They are neither saved nor touched, and a restore
// deletes nothing.
package snapshot
