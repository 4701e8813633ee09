use std::time::Duration;

use rillway::{Clock, Context, Fallible, KeyValueStore, Processor, Record};

use crate::shop::{Sale, Total};

pub const INTERVAL: Duration = Duration::from_secs(2);

/// Collects each customer's sales, and every so often bills them in one invoice.
pub struct Billing {
    pub unbilled: KeyValueStore<String, Total>,
}

impl Billing {
    /// The invoice and the deletion are committed together, so no sale is billed twice.
    fn bill(&mut self, _time: i64, cx: &mut Context<Self>) -> Fallible {
        self.unbilled.for_each(cx, |cx, customer, total| {
            self.unbilled.delete(cx, &customer)?;
            cx.emit(customer, total)?;
            cx.commit();
            Ok(())
        })
    }
}

impl Processor for Billing {
    type Input = Record<String, Sale>;
    type Output = Record<String, Total>;

    fn init(&mut self, cx: &mut Context<Self>) -> Fallible {
        cx.schedule(Clock::Wall, INTERVAL, Self::bill)?;
        Ok(())
    }

    fn process(&mut self, sale: Self::Input, cx: &mut Context<Self>) -> Fallible {
        let total = self.unbilled.get(cx, &sale.key)?.unwrap_or_default();
        Ok(self.unbilled.put(cx, &sale.key, &total.with(&sale.value))?)
    }
}
