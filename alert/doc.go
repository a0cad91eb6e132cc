// Package alert posts the cluster's problems to the receivers that an admin has named.
//
// One node posts for all. What each receiver has been told is in the store, so the node that takes over from a dead one
// repeats nothing, and still says when a problem has cleared. A node that dies between a post and its record causes one
// repeat; nothing causes a silence.
package alert
