//! A set of small numbers that allocates only beyond the first 64.

#[derive(Clone, Debug, Default)]
pub(super) struct Bits {
    low: u64,
    /// Never ends in a zero.
    high: Vec<u64>,
}

impl Bits {
    fn word(&self, index: usize) -> u64 {
        if index == 0 { self.low } else { self.high.get(index - 1).copied().unwrap_or(0) }
    }

    /// Replaces each word with `change(its index, it)`.
    #[inline]
    fn update(&mut self, mut change: impl FnMut(usize, u64) -> u64) {
        self.low = change(0, self.low);
        for (index, word) in (1..).zip(&mut self.high) {
            *word = change(index, *word);
        }
        while self.high.pop_if(|word| *word == 0).is_some() {}
    }

    pub(super) fn contains(&self, bit: usize) -> bool {
        self.word(bit / 64) >> (bit % 64) & 1 == 1
    }

    pub(super) fn insert(&mut self, bit: usize) {
        self.high.resize(self.high.len().max(bit / 64), 0);
        self.update(|index, word| word | u64::from(index == bit / 64) << (bit % 64));
    }

    pub(super) fn remove(&mut self, bit: usize) {
        self.update(|index, word| word & !(u64::from(index == bit / 64) << (bit % 64)));
    }

    pub(super) fn subtract(&mut self, other: &Self) {
        self.update(|index, word| word & !other.word(index));
    }

    pub(super) fn intersect(&mut self, other: &Self) {
        self.update(|index, word| word & other.word(index));
    }

    #[inline]
    pub(super) fn is_subset(&self, other: &Self) -> bool {
        self.low & !other.low == 0
            && self.high.len() <= other.high.len()
            && self.high.iter().zip(&other.high).all(|(ours, theirs)| ours & !theirs == 0)
    }

    /// The lowest number that is not a member.
    pub(super) fn first_gap(&self) -> usize {
        let full = (0..).take_while(|&index| self.word(index) == u64::MAX).count();
        64 * full + self.word(full).trailing_ones() as usize
    }

    pub(super) fn len(&self) -> u32 {
        self.low.count_ones() + self.high.iter().map(|word| word.count_ones()).sum::<u32>()
    }

    /// How many members the two have in common.
    pub(super) fn overlap(&self, other: &Self) -> u32 {
        (0..=self.high.len()).map(|index| (self.word(index) & other.word(index)).count_ones()).sum()
    }

    pub(super) fn heap_bytes(&self) -> usize {
        8 * self.high.capacity()
    }
}
