use std::time::Duration;

use rillway_plan::{Grace, Mistake, WindowShape};
use rillway_record::{Calendar, CalendarUnit};

use self::sealed::{Shape, Spec};
use super::draft::millis;

/// [`TimeWindows`] or [`SessionWindows`].
pub trait Windows: sealed::Sealed {}

pub(super) mod sealed {
    use std::time::Duration;

    pub trait Sealed {
        fn spec(&self) -> Spec;
    }

    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub struct Spec {
        pub(super) shape: Shape,
        pub(super) offset: Option<Duration>,
        pub(super) grace: Option<Duration>,
        pub(super) finals_only: bool,
    }

    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub(super) enum Shape {
        Hopping { size: Duration, advance: Duration },
        Sliding(Duration),
        Session(Duration),
        Calendar(Result<rillway_record::Calendar, &'static str>),
    }
}

pub(super) fn lower_grace(stated: Option<Duration>) -> Result<Grace, Mistake> {
    stated.map(|grace| millis("`grace`", grace)).transpose().map(Grace::new)
}

impl Spec {
    fn of(shape: Shape) -> Self {
        Self { shape, offset: None, grace: None, finals_only: false }
    }

    pub(super) fn lower(self) -> Result<rillway_plan::Windows, Mistake> {
        let shape = match self.shape {
            Shape::Hopping { size, advance } => {
                let offset = millis("`offset`", self.offset.unwrap_or_default())?;
                WindowShape::hopping(millis("a window's size", size)?, millis("`advance`", advance)?, offset)
            }
            _ if self.offset.is_some() => {
                return Err(Mistake::new("`offset` is only for tumbling and hopping windows"));
            }
            Shape::Calendar(calendar) => WindowShape::Calendar(calendar.map_err(Mistake::new)?),
            Shape::Sliding(difference) => WindowShape::Sliding { difference: millis("a window's size", difference)? },
            Shape::Session(gap) => WindowShape::Session { gap: millis("a session's gap", gap)? },
        };
        Ok(rillway_plan::Windows { shape, grace: lower_grace(self.grace)?, finals_only: self.finals_only })
    }
}

/// Windows of one length, or of a calendar, in event time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct TimeWindows(Spec);

impl TimeWindows {
    /// Windows that follow one another, counted from the epoch. See
    /// [`GroupedStream::windowed_by`](crate::GroupedStream::windowed_by) for an example.
    pub fn tumbling(size: Duration) -> Self {
        Self::hopping(size, size)
    }

    /// Windows that overlap: one starts every `advance`.
    ///
    /// ```
    /// # use {rillway::*, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// let windows = TimeWindows::hopping(Duration::from_millis(10), Duration::from_millis(5));
    /// builder.stream::<char, i64>("in").group_by_key().windowed_by(windows).count("counts").to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 0, 7)?;
    /// assert_eq!(driver.read("out")?, [(Windowed::new('a', 0, 10), 1), (Windowed::new('a', 5, 15), 1)]);
    /// # Fallible::Ok(())
    /// ```
    pub fn hopping(size: Duration, advance: Duration) -> Self {
        Self(Spec::of(Shape::Hopping { size, advance }))
    }

    /// A window for each distinct set of records that are at most `difference` apart.
    ///
    /// ```
    /// # use {rillway::*, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// let windows = TimeWindows::sliding(Duration::from_millis(10));
    /// builder.stream::<char, i64>("in").group_by_key().windowed_by(windows).count("counts").to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// driver.pipe("in", 'a', 0, 20)?;
    /// driver.pipe("in", 'a', 0, 25)?;
    /// assert!(driver.read("out")?.contains(&(Windowed::new('a', 15, 25), 2)));
    /// # Fallible::Ok(())
    /// ```
    pub fn sliding(difference: Duration) -> Self {
        Self(Spec::of(Shape::Sliding(difference)))
    }

    /// The days, weeks, months, quarters or years of a time zone, such as `UTC` or `Europe/Berlin`.
    ///
    /// ```
    /// # use rillway::*;
    /// # let builder = StreamsBuilder::new();
    /// let days = TimeWindows::calendar(CalendarUnit::Day, "America/New_York");
    /// builder.stream::<char, i64>("in").group_by_key().windowed_by(days).count("counts").to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// const HOUR: i64 = 3_600_000;
    /// driver.pipe("in", 'a', 0, 24 * HOUR)?;
    /// assert_eq!(driver.read("out")?, [(Windowed::new('a', 5 * HOUR, 29 * HOUR), 1)]);
    /// # Fallible::Ok(())
    /// ```
    pub fn calendar(unit: CalendarUnit, zone: &str) -> Self {
        // Windows are `Copy`, so the message is kept for good. `build` fails with it.
        Self(Spec::of(Shape::Calendar(Calendar::new(unit, zone).map_err(|error| &*error.to_string().leak()))))
    }

    /// Starts tumbling or hopping windows this much later than the multiples of their size or advance.
    pub fn offset(self, offset: Duration) -> Self {
        Self(Spec { offset: Some(offset), ..self.0 })
    }

    /// How long after its end a window still takes records. Later ones are dropped, and counted.
    ///
    /// Without it, that is 24 hours, or 0 if a result waits for the window to close. A later record
    /// then goes to the late topic if there is one, and is otherwise an error.
    pub fn grace(self, grace: Duration) -> Self {
        Self(Spec { grace: Some(grace), ..self.0 })
    }

    /// Emits each window once, when it closes, rather than at each update.
    ///
    /// ```
    /// # use {rillway::*, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// let windows = TimeWindows::tumbling(Duration::from_millis(10)).emit_final();
    /// builder.stream::<char, i64>("in").group_by_key().windowed_by(windows).count("counts").to("out");
    /// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
    /// for time in [1, 2, 10] {
    ///     driver.pipe("in", 'a', 0, time)?;
    /// }
    /// assert_eq!(driver.read("out")?, [(Windowed::new('a', 0, 10), 2)]);
    /// # Fallible::Ok(())
    /// ```
    pub fn emit_final(self) -> Self {
        Self(Spec { finals_only: true, ..self.0 })
    }
}

/// Runs of a key's records, in event time.
///
/// ```
/// # use {rillway::*, std::time::Duration};
/// # let builder = StreamsBuilder::new();
/// let sessions = SessionWindows::gap(Duration::from_millis(5));
/// builder.stream::<char, i64>("in").group_by_key().windowed_by(sessions).count("visits").to("out");
/// # let mut driver = TestDriver::new(&builder.build(&Config::new("example", "1"))?)?;
/// driver.pipe("in", 'a', 0, 1)?;
/// driver.pipe("in", 'a', 0, 4)?;
/// let (first, merged) = (Windowed::new('a', 1, 1), Windowed::new('a', 1, 4));
/// assert_eq!(driver.read("out")?, [(first.clone(), Some(1)), (first, None), (merged, Some(2))]);
/// # Fallible::Ok(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct SessionWindows(Spec);

impl SessionWindows {
    /// Records that are at most `gap` apart share a session.
    pub fn gap(gap: Duration) -> Self {
        Self(Spec::of(Shape::Session(gap)))
    }

    /// How long after its end and gap a session still takes records. See [`TimeWindows::grace`] for the default.
    pub fn grace(self, grace: Duration) -> Self {
        Self(Spec { grace: Some(grace), ..self.0 })
    }

    /// Emits each session once, when it closes, rather than at each update.
    pub fn emit_final(self) -> Self {
        Self(Spec { finals_only: true, ..self.0 })
    }
}

impl Windows for TimeWindows {}
impl Windows for SessionWindows {}

impl sealed::Sealed for TimeWindows {
    fn spec(&self) -> Spec {
        self.0
    }
}

impl sealed::Sealed for SessionWindows {
    fn spec(&self) -> Spec {
        self.0
    }
}

/// How far apart in event time the records of two streams may be, and still [join](crate::KStream::join).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct JoinWindow {
    before: Duration,
    after: Duration,
    grace: Option<Duration>,
}

impl JoinWindow {
    /// A left record at `t` meets the right records from `t - before` to `t + after`.
    pub fn new(before: Duration, after: Duration) -> Self {
        Self { before, after, grace: None }
    }

    /// The same distance on both sides.
    pub fn within(distance: Duration) -> Self {
        Self::new(distance, distance)
    }

    /// How much longer a record waits for partners that are out of order.
    ///
    /// Without it, that is 24 hours in an inner join, and 0 in the others. A record that may have
    /// missed a partner then goes to the late topic if there is one, and is otherwise an error.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace: Some(grace), ..self }
    }

    pub(super) fn lower(self) -> Result<rillway_plan::JoinWindow, Mistake> {
        let (before, after) = (millis("`before`", self.before)?, millis("`after`", self.after)?);
        Ok(rillway_plan::JoinWindow { before, after, grace: lower_grace(self.grace)?, is_eager: false })
    }
}
