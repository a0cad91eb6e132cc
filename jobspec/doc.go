// Package jobspec reads job files, and validates and compiles jobs.
//
// A job travels one way. [Parse] turns a file into the job of Nomad's API, and [Compile] turns that into a
// [model.Job], which keeps the canonical API job as bytes. [ReadBack] and [Diff] work from those bytes, so
// nothing is ever converted back.
package jobspec
