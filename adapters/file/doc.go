// Package file watches files, and keeps files equal to a watcher.
package file
