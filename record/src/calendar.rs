//! Windows that follow a calendar in some time zone, and so differ in length.

use std::cell::Cell;
use std::fmt;
use std::sync::Mutex;

use jiff::civil::{Date, date};
use jiff::{SignedDuration, Span};
use serde::{Deserialize, Serialize};

use crate::time::{MILLIS_PER_DAY, Zone};
use crate::{DataError, Window};

const EPOCH: Date = date(1970, 1, 1);

/// The most that any zone's clocks have been put back within one window, in milliseconds.
const LONGEST_SHIFT: i64 = 3 * 60 * 60 * 1000;

/// The length of a calendar's windows. Weeks start on Monday.
// `rillway` exports it, so whatever it gains is public.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CalendarUnit {
    /// From one local midnight to the next.
    Day,
    /// From Monday to Monday.
    Week,
    /// From the first of a month.
    Month,
    /// From the first of January, April, July or October.
    Quarter,
    /// From the first of January.
    Year,
}

/// Local days, weeks, months, quarters or years.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(into = "Written", try_from = "Written")]
pub struct Calendar {
    unit: CalendarUnit,
    zone: &'static Zone,
}

#[derive(Serialize, Deserialize)]
struct Written {
    unit: CalendarUnit,
    zone: String,
}

impl Calendar {
    pub fn new(unit: CalendarUnit, zone: &str) -> Result<Self, DataError> {
        // Each zone is kept once and for good, so that windows stay cheap to copy. There are only some 600.
        static ZONES: Mutex<Vec<&'static Zone>> = Mutex::new(Vec::new());
        let (zone, mut zones) = (Zone::named(zone)?, ZONES.lock().expect("nothing panics with it"));
        let zone = zones.iter().copied().find(|known| known.name() == zone.name()).unwrap_or_else(|| {
            zones.push(Box::leak(Box::new(zone)));
            zones[zones.len() - 1]
        });
        Ok(Self { unit, zone })
    }

    /// No window is longer, in milliseconds.
    pub fn longest(self) -> i64 {
        let days = match self.unit {
            CalendarUnit::Day => 1,
            CalendarUnit::Week => 7,
            CalendarUnit::Month => 31,
            CalendarUnit::Quarter => 92,
            CalendarUnit::Year => 366,
        };
        days * MILLIS_PER_DAY + if self.zone.name() == "UTC" { 0 } else { LONGEST_SHIFT }
    }

    /// Whether each of its windows lies within one of `larger`.
    pub fn divides(self, larger: Self) -> bool {
        use CalendarUnit::*;
        let fits = matches!((self.unit, larger.unit), (Day, _) | (Month, Quarter | Year) | (Quarter, Year));
        std::ptr::eq(self.zone, larger.zone) && (fits || self.unit == larger.unit)
    }

    /// Whether tumbling windows of this size and offset start at each local midnight from 2000 to 2040.
    pub fn is_divided_by(self, size: i64, offset: i64) -> bool {
        let mut days = date(2000, 1, 1).series(Span::new().days(1)).take(41 * 366);
        days.all(|day| (self.start_of(day) - offset) % size == 0)
    }

    /// The window that holds this time.
    pub fn window_at(self, time: i64) -> Window {
        // Most records lie in the window of the one before.
        thread_local!(static LAST: Cell<Option<(Calendar, Window)>> = const { Cell::new(None) });
        let holds = |window: &Window| (window.start..window.end).contains(&time);
        if let Some((_, window)) = LAST.get().filter(|(calendar, window)| *calendar == self && holds(window)) {
            return window;
        }
        let offset = i64::from(self.zone.offset_at(i128::from(time) * 1_000_000).seconds()) * 1000;
        let days = time.saturating_add(offset).div_euclid(MILLIS_PER_DAY).clamp(-1000, 3_000_000);
        let mut window = self.window_of(EPOCH.saturating_add(SignedDuration::from_hours(24 * days)));
        if time >= window.1.end {
            // Clocks were put back across midnight, and show the day before once more.
            window = self.window_of(window.0);
        }
        LAST.set(Some((self, window.1)));
        window.1
    }

    /// The first day of the next window, and the window that holds this day.
    fn window_of(self, day: Date) -> (Date, Window) {
        let back_to_monday = Span::new().days(day.weekday().to_monday_zero_offset());
        let (first, length) = match self.unit {
            CalendarUnit::Day => (day, Span::new().days(1)),
            CalendarUnit::Week => (day.saturating_sub(back_to_monday), Span::new().weeks(1)),
            CalendarUnit::Month => (day.first_of_month(), Span::new().months(1)),
            CalendarUnit::Quarter => (date(day.year(), (day.month() - 1) / 3 * 3 + 1, 1), Span::new().months(3)),
            CalendarUnit::Year => (day.first_of_year(), Span::new().years(1)),
        };
        let (start, next) = (self.start_of(first), first.checked_add(length).ok());
        let end = next.map_or(start + self.longest() + MILLIS_PER_DAY, |next| self.start_of(next));
        (next.unwrap_or(first), Window { start, end })
    }

    fn start_of(self, day: Date) -> i64 {
        day.duration_since(EPOCH).as_millis() as i64 - i64::from(self.zone.first_offset_of(day).seconds()) * 1000
    }
}

impl From<Calendar> for Written {
    fn from(Calendar { unit, zone }: Calendar) -> Self {
        Self { unit, zone: zone.name().into() }
    }
}

impl TryFrom<Written> for Calendar {
    type Error = DataError;

    fn try_from(Written { unit, zone }: Written) -> Result<Self, DataError> {
        Self::new(unit, &zone)
    }
}

impl PartialEq for Calendar {
    fn eq(&self, other: &Self) -> bool {
        self.unit == other.unit && std::ptr::eq(self.zone, other.zone)
    }
}

impl Eq for Calendar {}

impl fmt::Display for Calendar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "calendar {}s of {}", format!("{:?}", self.unit).to_lowercase(), self.zone.name())
    }
}

impl fmt::Debug for Calendar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
