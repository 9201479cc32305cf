"""Copy this to user_data/strategies, then `freqtrade backtesting --strategy WatchedCrossover`.

Needs the `freqtrade` extra. `Crossover` stands for your own strategy, and is not one to trade.
"""

from freqtrade.strategy import IStrategy

from daimon.adapters.freqtrade import DaimonMixin


class Crossover(IStrategy):
    timeframe = "1h"
    stoploss = -0.1
    startup_candle_count = 12

    def populate_indicators(self, dataframe, metadata):
        dataframe["average"] = dataframe["close"].rolling(12).mean()
        return dataframe

    def populate_entry_trend(self, dataframe, metadata):
        above = dataframe["close"] > dataframe["average"]
        dataframe.loc[above, ["enter_long", "enter_tag"]] = (1, "above")
        return dataframe

    def populate_exit_trend(self, dataframe, metadata):
        dataframe.loc[dataframe["close"] < dataframe["average"], "exit_long"] = 1
        return dataframe


class WatchedCrossover(DaimonMixin, Crossover):
    """Trades exactly as before. Daimon records the stakes that it would have chosen."""


class SizedCrossover(DaimonMixin, Crossover):
    """Each stake is multiplied by the risk scale."""

    daimon_shadow = False
