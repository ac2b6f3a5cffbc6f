// Package release checks what a release promises: that its docs compile, and that stored formats still open.
package release
