//! The terminal: what the keys do, and where the lines go.

use std::io;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use clap::ValueEnum;
use console::{Key, Term};
use gputime_core::internal::printable;
use ratatui::DefaultTerminal;
use ratatui::layout::{Constraint, Layout};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span, Text};

use super::TICK;
use super::fleet::Fleet;
use super::follow::Followed;
use super::recent::Order;
use super::view::{Choice, Frame};

pub(super) fn show(fleet: &mut Fleet, choice: Choice) -> io::Result<()> {
    let screen = Screen { choice, paused: None, is_typing: false, scroll: 0, page: 1 };
    let outcome = ratatui::try_init().and_then(|terminal| screen.run(terminal, fleet));
    ratatui::restore();
    outcome
}

struct Screen {
    choice: Choice,
    /// The processes as they stood at the pause.
    paused: Option<Vec<Followed>>,
    is_typing: bool,
    /// How many rows of the tree are above the screen, and how many are on it.
    scroll: usize,
    page: usize,
}

impl Screen {
    fn run(mut self, mut terminal: DefaultTerminal, fleet: &mut Fleet) -> io::Result<()> {
        // Crossterm's own reader would open a pair of sockets, to hear of a resize.
        let ((ask, asked), (send, keys)) = (mpsc::channel(), mpsc::channel());
        // A read changes the terminal's mode, so none may begin once the last key has come.
        std::thread::spawn(move || {
            asked.iter().try_for_each(|()| send.send(Term::stdout().read_key_raw()))
        });
        let _ = ask.send(());
        let mut made: Option<(Frame, Instant, u16)> = None;
        loop {
            fleet.look();
            let all = &fleet.all[..];
            terminal.draw(|canvas| {
                let width = canvas.area().width;
                made.take_if(|(_, at, old)| {
                    *old != width || at.elapsed() > Duration::from_millis(450)
                });
                let shown = self.paused.as_deref().unwrap_or(all);
                let new = || (Frame::new(shown, &self.choice, width.into()), Instant::now(), width);
                let (frame, ..) = made.get_or_insert_with(new);
                self.draw(canvas, frame);
            })?;
            match keys.recv_timeout(TICK) {
                Err(RecvTimeoutError::Timeout) => continue,
                Ok(Err(error)) if error.kind() != io::ErrorKind::InvalidData => return Err(error),
                Ok(Ok(key)) if self.press(&key, all) => {}
                Ok(Err(_)) => {}
                _ => return Ok(()),
            }
            made = None;
            let _ = ask.send(());
        }
    }

    /// Returns whether to go on.
    fn press(&mut self, key: &Key, all: &[Followed]) -> bool {
        let Choice { order, filter, process } = &mut self.choice;
        match key {
            Key::CtrlC => return false,
            Key::Escape => (*filter, self.is_typing) = Default::default(),
            Key::Enter => self.is_typing = false,
            Key::Backspace if self.is_typing => _ = filter.pop(),
            Key::Char(letter) if self.is_typing => filter.push(*letter),
            Key::Char('q') => return false,
            Key::Char('/') => self.is_typing = true,
            Key::Char('s') => {
                let mut later = Order::value_variants().iter().skip_while(|it| *it != order);
                *order = later.nth(1).copied().unwrap_or(Order::Gpu);
            }
            Key::Char(' ' | 'p') if self.paused.is_some() => self.paused = None,
            Key::Char(' ' | 'p') => self.paused = Some(all.iter().map(Followed::frozen).collect()),
            Key::Tab | Key::ArrowRight => {
                *process = Some(process.map_or(0, |index| index + 1)).filter(|it| *it < all.len());
            }
            Key::BackTab | Key::ArrowLeft => *process = process.unwrap_or(all.len()).checked_sub(1),
            Key::ArrowDown | Key::Char('j') => self.scroll += 1,
            Key::ArrowUp | Key::Char('k') => self.scroll = self.scroll.saturating_sub(1),
            Key::PageDown => self.scroll += self.page,
            Key::PageUp => self.scroll = self.scroll.saturating_sub(self.page),
            _ => {}
        }
        true
    }

    fn draw(&mut self, canvas: &mut ratatui::Frame<'_>, frame: &Frame) {
        let processes = processes(frame, usize::from(canvas.area().height / 2));
        let heights = [1, processes.len() as u16 + 1, 1, 1].map(Constraint::Length);
        let layout = Layout::vertical(
            heights.into_iter().chain([Constraint::Fill(1), Constraint::Length(1)]),
        );
        let [heading, devices, caption, columns, tree, keys] = layout.areas(canvas.area());
        let (names, rows) = frame.tree.split_at(frame.tree.len().min(1));
        self.page = usize::from(tree.height);
        self.scroll = self.scroll.min(rows.len().saturating_sub(self.page));
        let shown = rows.iter().skip(self.scroll).take(self.page);
        let paused = if self.paused.is_some() { " paused " } else { "" };
        let top = [frame.heading.as_str().bold(), " ".into(), paused.reversed()];
        canvas.render_widget(Line::from_iter(top), heading);
        canvas.render_widget(Text::from(processes), devices);
        canvas.render_widget(frame.caption.as_str().dim(), caption);
        canvas.render_widget(names.concat().bold(), columns);
        canvas.render_widget(Text::from_iter(shown.map(|row| with_bars(row))), tree);
        canvas.render_widget(Line::from(self.keys(rows.len())).reversed(), keys);
    }

    fn keys(&self, rows: usize) -> String {
        let filter = printable(&self.choice.filter);
        if self.is_typing {
            return format!("filter: {filter}▏ enter keeps it, esc clears it");
        }
        let order = self.choice.order.to_possible_value().unwrap_or_default();
        let filter =
            if filter.is_empty() { "filter".to_owned() } else { format!("filter: {filter}") };
        let more = match rows.saturating_sub(self.scroll + self.page) {
            0 => String::new(),
            below => format!("↓ {below} more  "),
        };
        format!("{more}q quit  s sort: {}  / {filter}  space pause  tab process", order.get_name())
    }
}

/// At most `room` lines. If some must go, those that tell of trouble stay.
fn processes(frame: &Frame, room: usize) -> Vec<Line<'_>> {
    let mut all = Vec::from_iter(frame.processes.iter().zip(&frame.troubles).skip(1));
    let mut more = None;
    if all.len() >= room {
        all.sort_by_key(|(_, is_trouble)| !**is_trouble);
        let left_out = all.split_off(room.saturating_sub(2)).len();
        more = Some(Line::from(format!("… and {left_out} more")).dim());
    }
    let names = frame.processes.first().map(|names| Line::from(names.as_str()).bold());
    let rows = all.into_iter().map(|(line, is_trouble)| match is_trouble {
        true => Line::from(line.as_str()).yellow(),
        false => with_bars(line),
    });
    names.into_iter().chain(rows).chain(more).collect()
}

fn with_bars(line: &str) -> Line<'_> {
    let is_bar = |letter: char| ('▁'..='▏').contains(&letter);
    let pieces = line.split_inclusive(' ');
    Line::from_iter(pieces.map(|piece| match piece.starts_with(is_bar) {
        true => Span::styled(piece, Style::new().cyan()),
        false => Span::raw(piece),
    }))
}
