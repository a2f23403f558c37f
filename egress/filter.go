package egress

import "github.com/cidrwatch/cidrwatch/setutil"

// filter takes the exclusions, and what is beyond the bounds, out of a set. It
// looks only at the addresses that come and go.
type filter struct {
	kept      setutil.Set // the input
	listed    setutil.Set // the exclusions that are watched
	forbidden setutil.Set // those that are fixed
	beyond    setutil.Set // every address that the bounds lack

	excluded setutil.Set // listed and forbidden
	allowed  setutil.Set // kept, less excluded and beyond
	outside  setutil.Set // kept, less excluded, within beyond
}

func (f *filter) setKept(kept setutil.Set) {
	old := f.kept
	f.kept = kept
	if f.excluded.IsEmpty() && f.beyond.IsEmpty() {
		f.allowed = kept
		return
	}
	gained, lost := changes(old, kept)
	f.move(gained.Subtract(f.excluded), lost)
}

func (f *filter) setListed(listed setutil.Set) {
	gained, lost := changes(f.listed, listed)
	lost = lost.Subtract(f.forbidden)
	f.listed, f.excluded = listed, f.excluded.Subtract(lost).Union(gained)
	f.move(lost.Intersect(f.kept), gained)
}

// move takes in addresses that are kept and not excluded, and takes others out.
func (f *filter) move(in, out setutil.Set) {
	f.allowed = f.allowed.Subtract(out).Union(in.Subtract(f.beyond))
	f.outside = f.outside.Subtract(out).Union(in.Intersect(f.beyond))
}

// changes returns the addresses that came and went between two sets. If they are
// related, that costs what changed.
func changes(old, set setutil.Set) (gained, lost setutil.Set) {
	if old.IsEmpty() || set.IsEmpty() {
		return set, old
	}
	added, removed := set.DiffFrom(old)
	gained, lost = setutil.Of(added...), setutil.Of(removed...)
	return gained.Subtract(lost), lost.Subtract(gained)
}
