//! What `sbatch --constraint` asks of a job's nodes.

use nodetide_planner::Constraint;

const OPERATORS: &str = "&,|()[]*";
/// Bounds how deep a constraint can nest.
const MOST_OPERATORS: usize = 256;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct FeatureRequest {
    /// Of every node.
    pub each: Option<Constraint>,
    /// `[a|b]`: all the nodes meet the same one of these.
    pub alike: Vec<Constraint>,
    /// `a*2`: so many of the nodes meet it.
    pub counted: Vec<(Constraint, u32)>,
}

impl FeatureRequest {
    /// `feature` says what a feature's name stands for.
    pub fn parse(text: &str, feature: &dyn Fn(&str) -> Constraint) -> Option<Self> {
        if text.is_empty() {
            return Some(Self::default());
        }
        if text.matches(|letter| OPERATORS.contains(letter)).count() > MOST_OPERATORS {
            return None;
        }
        let mut parser = Parser { rest: text, feature, wanted: Self::default() };
        parser.wanted.each = parser.sequence()?;
        parser.rest.is_empty().then_some(parser.wanted)
    }
}

/// What holds when every one of `parts` does, which is no constraint if there are none.
pub fn all(parts: impl IntoIterator<Item = Constraint>) -> Option<Constraint> {
    let flatten = |part| if let Constraint::All(inner) = part { inner } else { vec![part] };
    let mut parts: Vec<_> = parts.into_iter().flat_map(flatten).collect();
    if parts.len() > 1 { Some(Constraint::All(parts)) } else { parts.pop() }
}

pub fn any(parts: impl IntoIterator<Item = Constraint>) -> Constraint {
    let flatten = |part| if let Constraint::Any(inner) = part { inner } else { vec![part] };
    let mut parts: Vec<_> = parts.into_iter().flat_map(flatten).collect();
    if parts.len() == 1 { parts.remove(0) } else { Constraint::Any(parts) }
}

/// Its methods give `None` for bad syntax, and `Some(None)` for text that asks nothing of every node.
struct Parser<'a> {
    rest: &'a str,
    feature: &'a dyn Fn(&str) -> Constraint,
    wanted: FeatureRequest,
}

impl<'a> Parser<'a> {
    /// Slurm's operators have no precedence: they apply from left to right.
    fn sequence(&mut self) -> Option<Option<Constraint>> {
        let mut left = self.term()?;
        loop {
            left = if self.take('&') || self.take(',') {
                all(left.into_iter().chain(self.term()?))
            } else if self.take('|') {
                left.zip(self.term()?).map(|(left, right)| any([left, right]))
            } else {
                return Some(left);
            };
        }
    }

    fn term(&mut self) -> Option<Option<Constraint>> {
        let inner = if self.take('(') {
            self.group(')')?
        } else if self.take('[') {
            let inner = self.group(']')?;
            if let Some(Constraint::Any(choices)) = &inner {
                self.wanted.alike.clone_from(choices);
            }
            inner
        } else {
            Some((self.feature)(self.word()?))
        };
        if !self.take('*') {
            return Some(inner);
        }
        let count = self.word()?.parse().ok().filter(|&count| count > 0)?;
        self.wanted.counted.push((inner?, count));
        Some(None)
    }

    fn group(&mut self, close: char) -> Option<Option<Constraint>> {
        let inner = self.sequence()?;
        self.take(close).then_some(inner)
    }

    fn word(&mut self) -> Option<&'a str> {
        let end = self.rest.find(|letter| OPERATORS.contains(letter)).unwrap_or(self.rest.len());
        let (word, rest) = self.rest.split_at(end);
        self.rest = rest;
        (!word.is_empty()).then_some(word)
    }

    fn take(&mut self, letter: char) -> bool {
        self.rest.strip_prefix(letter).map(|rest| self.rest = rest).is_some()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse(text: &str) -> Option<FeatureRequest> {
        FeatureRequest::parse(text, &|name| Constraint::Has(name.into()))
    }

    #[test]
    fn counts_and_matching_choices_are_set_apart() {
        let wanted = parse("ssd&[(a|b)*1&c*2]").unwrap();
        let counted: Vec<_> = wanted.counted.iter().map(|(part, count)| format!("{count} {part}")).collect();
        assert_eq!(wanted.each.unwrap().to_string(), "ssd");
        assert_eq!(counted, ["1 a or b", "2 c"]);
        assert_eq!(parse("[a|(b&c)]").unwrap().alike.len(), 2);
    }

    #[test]
    fn broken_and_bottomless_constraints_are_refused() {
        for text in ["a&", "(a", "a)", "a*", "a*0", "a*b", "[]", &"(".repeat(100_000)] {
            assert_eq!(parse(text), None);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn operators_apply_from_left_to_right(first: bool, steps: Vec<(bool, bool)>) {
            let text = steps.iter().fold(first.to_string(), |text, (and, next)| {
                format!("{text}{}{next}", if *and { '&' } else { '|' })
            });
            let expected = steps.iter().fold(first, |left, &(and, next)| if and { left && next } else { left || next });
            prop_assert_eq!(parse(&text).unwrap().each.unwrap().is_met(&|name| name == "true"), expected);
        }

        #[test]
        fn no_constraint_panics(text in r"[ab2é&|,*()\[\]]{0,14}") {
            parse(&text);
        }
    }
}
