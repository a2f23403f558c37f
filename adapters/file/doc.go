// Package file watches files, and keeps files equal to a watcher.
//
// # Watching
//
// [WatchList] follows a plain list of addresses, [WatchJSON] JSON, and [Watch] any other
// format. All survive a rename over the file, a delete and create, and a swap of folders,
// or of symbolic links such as a Kubernetes ConfigMap makes. They use the system's
// notifications, and read the file every ten seconds besides.
//
// A file that is missing or bad at the start fails the watcher, unless
// [Config.WaitAtStart] is set. Later it is trouble, and the last good value stays:
// wrap the watcher in [watcher.MaxStale] to limit that. If the system refuses
// notifications, that is trouble with the subject "notifications", and the periodic
// read carries on.
//
// A bind mount of a single file, such as a Kubernetes subPath, does not follow a
// rename over the original. That counts as a missing file, with the cause
// [ErrDetached]. Nothing shows an original that was renamed to a backup before the watch
// began, or one that is kept on a network file system. Mount the folder.
//
// A save in place passes through zero bytes, so a blank file is a bad edit. To
// empty a list, leave a comment in it. Content is used once it has stayed the
// same for 100 ms and no program has it open for writing. Only whole lines that are
// appended to a plain list are taken meanwhile.
//
// Linux shows any writer to the file's owner and to root, on the common local file systems.
// Otherwise it shows one on the same machine that, once the file is watched, opens it, creates
// it anew or makes it longer. Other systems show none. A writer that is not seen and stalls can leave a part
// that is just as valid, as one that is killed can anywhere: fewer lines, or 192.0.2.1 for
// 192.0.2.10. A rename rules that out: write the new content under another name in the same
// folder, and rename that.
//
// From word of a save until its event, the joins downstream add nothing, so a later write to
// another source does not overtake the save. One that is bad or left unfinished is trouble, which
// the joins hear of before they go on. A file that keeps being saved again before it has been read
// cannot be waited for, and is trouble with the subject "unread saves" until it rests. Its values
// still come, and [watcher.MaxStale] does not count that, but as an exclusion it lets only removals pass.
//
// # Remembering
//
// [Remember] keeps the last good set of any source in a file, and serves it when the
// source is down after a restart. Its place in a pipeline decides what is kept:
//
//	Shape(Remember(w))     The source's own set. Today's exclusions and bounds apply
//	                       to it, and other inputs can still revoke. Prefer this.
//	Remember(Shape(w))     The final set. It also serves when the exclusions are down,
//	                       but nothing is excluded from it until all inputs are ready.
//	Remember(Guard(w))     The set that the guard accepted. Give the guard
//	                       [ReadRemembered] as its Baseline, and a change that was held
//	                       before a restart is still held after it, with its age.
//	Guard(Remember(w))     Whatever the source said, even what the guard held. It is
//	                       no baseline: a restart would let that change through.
//	Fallback(Remember(w))  The remembered set serves only until it is that old.
//	Remember(Fallback(w))  The fallback's value is never stored. If it comes before Wait is
//	                       over, the remembered set is not used.
//
// # Writing
//
// A [Target], driven by [watcher.Sync], takes each value through four steps:
//
//	render   and compare with the disk; equal content is not written
//	check    the new content, in a temporary file; if that fails, the old file stays
//	replace  atomically and durably, keeping the mode and, if permitted, the owner
//	reload   until that succeeds, although the file is by then equal
//
// A failed step is trouble, and Sync tries again. A full disk or an unwritable folder
// leaves the old file whole, but a revocation does not wait: a list of addresses that
// shuts someone out is then overwritten in place, and a set that still cannot be written
// has its removals written alone. An edit by hand is undone at the next
// resync, and reported. Stopping leaves the file, and [Target.Remove] deletes it.
// [Target.Installed] reads it back.
//
// [RenderList], [RenderLines] and [RenderJSON] write a set, and packages nginx and traefik write
// allow-lists. Whether an empty list denies is up to the program that reads it:
// find out, since many take it to allow everyone.
//
// Replacing makes a new file, with the old one's owner and, on Linux, its access control list
// and extended attributes. A hard link or a bind mount of the file itself does not
// follow it, so mount the folder, or see [TargetConfig.InPlace]. A process that is
// killed in the middle of a write can leave a hidden file ending in .tmp.
//
// The package builds for macOS and Windows, and is tested on Linux.
package file
