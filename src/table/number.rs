//! Numbers as spreadsheets show them: `1,024`, `1 024`, `0,096`, `$0.096`, `1.2E+06`.

const MARKS: [char; 2] = ['.', ','];
const NOT_A_NUMBER: &str = "is not a number";

/// `decimal_mark` is asked only about a number such as `1,024`, which may be either.
pub fn parse(text: &str, decimal_mark: impl FnOnce() -> Option<char>) -> Result<f64, &'static str> {
    if let Ok(whole) = text.parse::<u64>() {
        return Ok(whole as f64);
    }
    let text = without_currency(text);
    let mark = match certain_decimal_mark(text) {
        Some(mark) => mark,
        None if is_ambiguous(text) => {
            decimal_mark().ok_or("may hold thousands or decimals: write it without a thousands mark")?
        }
        None if text.contains('.') => ',',
        None => '.',
    };
    let (whole, fraction) = text.split_once(mark).unwrap_or((text, ""));
    let mut groups = whole.split(['.', ',', ' ', '\'', '\u{a0}', '\u{202f}', '\u{2019}']);
    let mut plain = groups.next().unwrap_or("").to_owned();
    for group in groups {
        if plain.is_empty() || group.len() != 3 {
            return Err(NOT_A_NUMBER);
        }
        plain += group;
    }
    if !fraction.is_empty() {
        plain = format!("{plain}.{fraction}");
    }
    match plain.parse::<f64>() {
        Ok(number) if number < 0.0 => Err("is negative"),
        Ok(number) if number.is_finite() => Ok(number.abs()),
        _ => Err(NOT_A_NUMBER),
    }
}

/// The decimal mark of a number that can be read in only one way.
pub fn certain_decimal_mark(text: &str) -> Option<char> {
    let text = without_currency(text);
    let mark = text.chars().rfind(|letter| MARKS.contains(letter))?;
    let is_number = text.chars().all(|letter| !letter.is_alphabetic() || letter.eq_ignore_ascii_case(&'e'));
    (is_number
        && text.contains(|letter: char| letter.is_ascii_digit())
        && text.matches(mark).count() == 1
        && !is_ambiguous(text))
    .then_some(mark)
}

fn is_ambiguous(text: &str) -> bool {
    let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    text.split_once(MARKS).is_some_and(|(before, after)| {
        (1..=3).contains(&before.len())
            && !before.starts_with('0')
            && after.len() == 3
            && is_digits(before)
            && is_digits(after)
    })
}

fn without_currency(text: &str) -> &str {
    text.trim_matches(|letter: char| letter.is_whitespace() || "$€£¥".contains(letter))
}
