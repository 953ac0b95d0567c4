"""From verdicts to alarms and notices."""
