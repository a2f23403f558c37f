package status

import (
	"context"
	"errors"
	"fmt"
)

// each calls do for every item, whichever of them fail, until ctx is done.
func each[T any](ctx context.Context, items []T, do func(T) error) error {
	var errs []error
	for i, item := range items {
		if err := ctx.Err(); err != nil {
			return errors.Join(append(errs, fmt.Errorf("%d of %d objects are left: %w", len(items)-i, len(items), err))...)
		}
		errs = append(errs, do(item))
	}
	return errors.Join(errs...)
}
