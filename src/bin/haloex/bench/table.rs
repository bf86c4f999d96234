//! The table, made row by row so that a run that is cut short still shows what it measured.

use haloex::Memory;

use super::options::{Arguments, Family};
use super::report::{Figure, Row};

/// The table of one family of patterns in one kind of memory.
pub struct Table {
    on_device: bool,
    pattern_width: usize,
    /// The candidates, haloex first.
    names: Vec<String>,
    /// Why figures are missing; a cell refers to one by its number.
    notes: Vec<String>,
}

/// Three digits or more, as few as the number allows.
fn number(value: Option<f64>) -> String {
    value.map_or("-".into(), |value| {
        format!("{value:.*}", usize::from(value < 100.0) + usize::from(value < 10.0))
    })
}

impl Table {
    pub fn new(arguments: &Arguments, memory: Memory, family: Family) -> Self {
        let baselines = arguments.baselines(memory, family).into_iter().map(|baseline| baseline.to_string());
        let names = arguments.transport_choices(family).map(|(name, _)| name).chain(baselines).collect();
        let patterns = arguments.problems(memory).filter(|(pattern, _)| pattern.family() == family);
        let pattern_width = patterns.map(|(pattern, _)| pattern.to_string().len()).fold(9, usize::max);
        Self { on_device: memory == Memory::Device, pattern_width, names, notes: Vec::new() }
    }

    fn has(&self, candidate: &str) -> bool {
        self.names.iter().any(|name| name == candidate)
    }

    /// Each column's title and width. `cells` gives its cells in this order.
    fn columns(&self) -> Vec<(&str, usize)> {
        let on_device = |column| self.on_device.then_some(column);
        let mut columns = vec![("pattern", self.pattern_width), ("size", 7), ("comp", 4)];
        columns.extend(on_device(("mode", 6)));
        columns.extend(self.names.iter().map(|name| (name.as_str(), name.chars().count().max(6))));
        columns.push(("speed-up", 8));
        columns.extend(self.has("plan").then_some(("/plan", 6)));
        columns.extend(self.has("limit").then_some(("/limit", 6)));
        columns.extend([("host", 5), ("copy%", 5)].into_iter().filter_map(on_device));
        columns.push(("via", 0));
        columns
    }

    fn cells(&mut self, row: &Row) -> Vec<String> {
        let (key, own) = (row.key, &row.figures[0]);
        let mut cells = vec![key.pattern.to_string(), key.size.to_string(), key.components.to_string()];
        cells.extend(self.on_device.then(|| row.mode.to_string()));
        for name in &self.names {
            cells.push(match row.figures.iter().find(|figure| figure.name == *name) {
                Some(Figure { unavailable: Some(reason), .. }) => {
                    let note = format!("{name}: {reason}");
                    let known = self.notes.iter().position(|known| *known == note);
                    let index = known.unwrap_or(self.notes.len());
                    self.notes.extend(known.is_none().then_some(note));
                    format!("[{}]", index + 1)
                }
                figure => number(figure.and_then(|figure| figure.microseconds)),
            });
        }
        cells.push(number(row.speedup));
        cells.extend(self.has("plan").then(|| number(row.over_plan)));
        cells.extend(self.has("limit").then(|| number(row.over_limit)));
        if self.on_device {
            cells.push(number(own.host_microseconds));
            cells.push(row.share_of_copy_rate.map_or("-".into(), |share| format!("{:.0}", 100.0 * share)));
        }
        cells.push(own.transports.join(","));
        cells
    }

    fn line(&self, cells: &[String]) -> String {
        let aligned = self.columns().into_iter().zip(cells).enumerate().map(|(index, ((_, width), cell))| {
            if index == 0 { format!("{cell:<width$}") } else { format!("{cell:>width$}") }
        });
        aligned.collect::<Vec<_>>().join(" ").trim_end().into()
    }

    pub fn heading(&self) -> String {
        let titles: Vec<_> = self.columns().into_iter().map(|(title, _)| title.into()).collect();
        let memory = if self.on_device { "Device" } else { "Host" };
        format!(
            "\n{memory} memory, microseconds per round; speed-up is over the best baseline\n{}",
            self.line(&titles)
        )
    }

    pub fn row(&mut self, row: &Row) -> String {
        let cells = self.cells(row);
        self.line(&cells)
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.notes.iter().enumerate().map(|(index, note)| format!("[{}] {note}", index + 1))
    }
}
