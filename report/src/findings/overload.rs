//! Cells whose load is more than they, or some of their replicas, can carry.

use quorumbox_model::results::Capacity;

use super::MAX_CELLS;
use crate::conclusion::Conclusion;
use crate::dataset::Dataset;

/// Untrusted cells count too, since a load that is too high can be what disturbed them.
pub(crate) fn all(data: &Dataset) -> Vec<Conclusion> {
    let mut groups = Vec::<(bool, f64, &Capacity, Vec<usize>)>::new();
    for entry in &data.entries {
        let (cell, overloaded) = (entry.cell, entry.cell.overloaded);
        let limit = cell.capacity.as_ref().filter(|it| overloaded || !it.lagging.is_empty());
        let Some((rate, capacity)) = cell.setup.rate.zip(limit) else { continue };
        match groups.iter_mut().find(|it| (it.0, it.1, it.2) == (overloaded, rate, capacity)) {
            Some((.., cells)) => cells.push(entry.number),
            None => groups.push((overloaded, rate, capacity, vec![entry.number])),
        }
    }
    groups.sort_by_key(|(overloaded, ..)| !overloaded);
    let conclude = |(overloaded, rate, capacity, cells): (bool, f64, &Capacity, _)| {
        let capacity = capacity.clone();
        if overloaded {
            Conclusion::Overloaded { cells, rate, capacity }
        } else {
            Conclusion::Lagging { cells, capacity }
        }
    };
    groups.into_iter().take(MAX_CELLS).map(conclude).collect()
}
