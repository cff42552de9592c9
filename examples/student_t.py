"""Student-t regression with a modelled scale, as a family of one's own, and all the inference that follows."""

import likreg as lr


@lr.family(mu="real", sigma="positive", df="positive", mean=lambda mu: mu)
def student(y, mu, sigma, df):
    return lr.dist.student_t.logpdf(y, mu, sigma, df)


credit = lr.datasets.credit()
fit = lr.fit(["Balance ~ Limit + Income + Student", "sigma ~ Limit"], credit, family=student)
clustered = fit.with_cov("cluster", by="Age")
print(clustered.summary())
print(fit.confint("profile", params="df"))
print(fit.test("sigma.Limit = 0", method="lr"))
print(clustered.derive(lambda p: {"Student, in units of Limit": p["Student[T.Yes]"] / p["Limit"]}))
print(clustered.predict_interval(credit.head()), clustered.effects(), sep="\n")
