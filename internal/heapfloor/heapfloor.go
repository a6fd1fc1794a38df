// Package heapfloor keeps Go from collecting garbage again and again while the heap is small,
// which was a fifth of a short command's processor time. It imports nothing, and so takes effect before most packages start.
package heapfloor

// Ballast counts as live, but is never touched, so the system gives it no memory.
var Ballast = make([]byte, 48<<20)
