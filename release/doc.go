// Package release holds the checks that a commit is fit to publish: that it
// installs from outside, and that it breaks no program written against the
// commit named in the file baseline.
//
// They need git with the project's history, and compile every adapter afresh, so
// this module is not in the workspace. Run them with GOWORK=off go test.
package release
