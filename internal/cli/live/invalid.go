package live

import (
	"cmp"
	"slices"
)

// An InvalidMiddleware is a mistake in a Traefik middleware, and the replicas on which it has the
// same effect. Its texts come from users' configs.
type InvalidMiddleware struct {
	Name           string
	Error          string
	KeepsLastValid bool // otherwise its routes answer 404
	Replicas       []string
}

// InvalidMiddlewares returns those that live replicas report, by name, and the most that one
// replica has left out of its report.
func (r *Redis) InvalidMiddlewares() (all []InvalidMiddleware, more int, err error) {
	reports, err := r.Usage.Invalid()
	if err != nil {
		return nil, 0, err
	}
	type mistake struct {
		name, error    string
		keepsLastValid bool
	}
	replicas := map[mistake][]string{}
	for _, report := range reports {
		more = max(more, report.More)
		for _, c := range report.Configs {
			m := mistake{c.Name, c.Error, c.KeepsLastValid}
			replicas[m] = append(replicas[m], report.Process)
		}
	}
	for m := range replicas {
		slices.Sort(replicas[m])
		all = append(all, InvalidMiddleware{Name: m.name, Error: m.error, KeepsLastValid: m.keepsLastValid, Replicas: replicas[m]})
	}
	slices.SortFunc(all, func(a, b InvalidMiddleware) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), slices.Compare(a.Replicas, b.Replicas))
	})
	return all, more, nil
}
